#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"
#include "dispatch/update_rule.hpp"

#include <cmath>

namespace tilewise::cuda {
namespace {

enum : std::uint8_t { parameter, grad, master, first, second, largest_second, operand_total };

__global__ void step(const __grid_constant__ Walk<operand_total> walk,
                     const __grid_constant__ Buffers<operand_total> buffers,
                     UpdateRule<float> rule) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  const auto at = [&](int k) { return buffers.at(k, walk, unit); };
  Lanes<float> w = read(at(parameter));
  const Lanes<float> g = read(at(grad));
  const Lanes<float> old_first = read(at(first));
  const Lanes<float> old_second = read(at(second));
  if (buffers.data[master] != nullptr) {
    const Lanes<float> exact = read(at(master));
    visit_stored<float>(buffers.dtypes[parameter], [&]<class T>() {
      w = lanes_of([&](int i) { return cast<float>(cast<T>(exact[i])) == w[i] ? exact[i] : w[i]; });
    });
  }
  const Lanes<float> m = lanes_of([&](int i) { return rule.first(old_first[i], g[i], w[i]); });
  Lanes<float> v = lanes_of([&](int i) { return rule.second(old_second[i], g[i], w[i]); });
  write(at(first), m);
  write(at(second), v);
  if (buffers.data[largest_second] != nullptr) {
    const Lanes<float> top = read(at(largest_second));
    v = lanes_of([&](int i) { return v[i] > top[i] || is_nan(v[i]) ? v[i] : top[i]; });
    write(at(largest_second), v);
  }
  w = lanes_of([&](int i) { return rule.stepped(w[i], g[i], m[i], std::sqrt(v[i])); });
  write(at(master), w);
  write(at(parameter), w);
}

}  // namespace

bool update(const fused::Update& update) {
  if (update.parameter.dtype() == float64 || update.grad.device() != update.parameter.device())
    return false;
  const std::optional<Operand> all[]{update.parameter, update.grad,   update.master,
                                     update.first,     update.second, update.largest_second};
  std::array<const Operand*, operand_total> operands{};
  std::ranges::transform(all, operands.begin(), or_null);
  launch_over<operand_total>(operands, Unit::lanes, step, UpdateRule<float>(update));
  return true;
}

}  // namespace tilewise::cuda
