#include <tilewise/primitives.hpp>

#include "dispatch/crossing.hpp"
#include "dispatch/op.hpp"
#include "dispatch/program_traits.hpp"
#include "layout/algebra.hpp"
#include "layout/block_float.hpp"

#include <forward_list>
#include <memory_resource>

namespace tilewise::primitives {
namespace {

const Op<decltype(copy)> copy_op("copy");
const Op<decltype(map)> map_op("map");
const Op<decltype(reduce)> reduce_op("reduce");
const Op<decltype(scan)> scan_op("scan");
const Op<decltype(gather)> gather_op("gather");
const Op<decltype(scatter)> scatter_op("scatter");
const Op<decltype(matmul)> matmul_op("matmul");
const Op<decltype(generate)> generate_op("generate");

/// Gives the operands of one call on the device of its result. A lone value may come from the host.
class Residents {
 public:
  Residents(std::string_view op, Device device) : op_(op), device_(device) {}

  const Operand& operator()(const Operand& operand) {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): both last as long as the call.
    if (operand.device() == device_) return operand;
    if (!operand.device().is_host() || without_repeats(operand.view).volume() > 1)
      fail_mixed_devices(op_, device_, operand.device());
    return moved_.emplace_front(operand, device_).operand();
  }

  Indexed operator()(const Indexed& indexed) {
    if (indexed.operand.device() != device_)
      fail_mixed_devices(op_, device_, indexed.operand.device());
    return {indexed.operand, indexed.axis, (*this)(indexed.index)};
  }

  std::span<const Operand> operator()(std::span<const Operand> operands) {
    if (std::ranges::count(operands, device_, &Operand::device) == std::ssize(operands))
      return operands;
    for (const Operand& operand : operands) list_.push_back((*this)(operand));
    return list_;
  }

 private:
  std::string_view op_;
  Device device_;
  std::forward_list<Moved> moved_;
  std::vector<Operand> list_;
};

/// If padding is the smaller part of a result, and the inputs lie as the result does, the ragged
/// edges of tiles need no care: all is one run. Returns whether it ran.
bool map_over_padding(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  const int64_t size = capacity_of(*dst.storage, dst.dtype);
  const int64_t elements = dst.view.volume();
  const auto is_single = [](const Operand& input) {
    return without_repeats(input.view).volume() == 1;
  };
  const auto fits = [&](const Operand& input) {
    return (input.view.axes == dst.view.axes && input.view.base >= 0 &&
            input.view.base + size <= capacity_of(*input.storage, input.dtype)) ||
           is_single(input);
  };
  if (size == elements || size > 2 * elements || dst.view.base != 0 || has_slow_values(program) ||
      !std::ranges::all_of(inputs, fits))
    return false;
  const auto as_run = [&](const Operand& operand, int64_t stride) {
    return Operand(*operand.storage, operand.dtype,
                   {.base = operand.view.base, .axes = {Axis::plain(size, stride)}});
  };
  alignas(Operand) std::array<std::byte, Program::most_inputs * sizeof(Operand)> memory;
  std::pmr::monotonic_buffer_resource stack(memory.data(), memory.size());
  std::pmr::vector<Operand> runs(&stack);
  runs.reserve(inputs.size());
  for (const Operand& input : inputs)
    runs.push_back(as_run(input, input.view.axes == dst.view.axes ? 1 : 0));
  map_op.on(dst.device(), as_run(dst, 1), program, std::span<const Operand>(runs));
  return true;
}

}  // namespace

void copy(std::span<const Transfer> transfers) {
  if (transfers.empty()) return;
  const Device device = transfers[0].dst.device();
  const auto stays = [&](const Transfer& it) {
    return it.dst.device() == device && it.src.device() == device;
  };
  if (std::ranges::all_of(transfers, stays)) {
    copy_op.on(device, transfers);
    return;
  }
  for (const Transfer& it : transfers)
    it.dst.device() == it.src.device() ? copy({&it, 1}) : copy_across(it);
}

void map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  Residents here("map", dst.device());
  inputs = here(inputs);
  if (!dst.may_write_padding || !map_over_padding(dst, program, inputs))
    map_op.on(dst.device(), dst, program, inputs);
}

void reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  reduce_op.on(src.device(), first, second, src, reduction);
}

void scan(const Operand& dst, const Operand& src, int dim) {
  scan_op.on(dst.device(), dst, src, dim);
}

void gather(const Operand& dst, const Indexed& src) {
  Residents here("gather", dst.device());
  gather_op.on(dst.device(), dst, here(src));
}

void scatter(const Indexed& dst, const Operand& src, bool accumulate) {
  Residents here("scatter", dst.operand.device());
  scatter_op.on(dst.operand.device(), here(dst), here(src), accumulate);
}

void matmul(const Operand& dst, const Operand& a, const Operand& b, const Epilogue& epilogue) {
  Residents here("matmul", dst.device());
  matmul_op.on(dst.device(), dst, here(a), here(b),
               {epilogue.bias != nullptr ? &here(*epilogue.bias) : nullptr,
                epilogue.activation,
                {epilogue.then.program, here(epilogue.then.inputs)}});
}

void Continuation::run(const Operand& result) const {
  if (program == nullptr) return;
  std::vector<Operand> all{result};
  all.insert(all.end(), inputs.begin(), inputs.end());
  map(result, *program, all);
}

void generate(const Operand& dst, const Series& series, int64_t first) {
  generate_op.on(dst.device(), dst, series, first);
}

}  // namespace tilewise::primitives
