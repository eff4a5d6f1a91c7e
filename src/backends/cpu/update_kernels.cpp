// An optimizer's step: one pass over a parameter, its gradient and its state.

#include "backends/cpu/machine.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/rows/row_plan.hpp"
#include "core/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/update_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using math::V;

template <class T>
void update_runs(const fused::Update& update, std::span<const Segment> runs) {
  const auto base_of = [](const OptionalTensor& tensor) {
    return tensor ? Operand(*tensor).base() : nullptr;
  };
  std::byte* const parameter = base_of(update.parameter);
  const std::byte* const grad = base_of(update.grad);
  std::byte* const master = base_of(update.master);
  std::byte* const first = base_of(update.first);
  std::byte* const second = base_of(update.second);
  const auto factor = [](double value) TILEWISE_LAMBDA { return splat(static_cast<float>(value)); };
  const bool decays = update.coupled_decay != 0;
  const V decay = factor(update.coupled_decay);
  const V shrink = factor(update.shrink);
  const V first_keep = factor(update.first_keep);
  const V first_gain = factor(update.first_gain);
  const V second_keep = factor(update.second_keep);
  const V second_gain = factor(1 - update.second_keep);
  const V root_gain = factor(update.root_gain);
  const V eps = factor(update.eps);
  const V first_rate = factor(update.first_rate);
  const V grad_rate = factor(update.grad_rate);

  const auto step = [&](int64_t i, auto lanes) TILEWISE_LAMBDA {
    V weight = lanes.template load<T>(parameter + i * sizeof(T));
    if constexpr (sizeof(T) < 4) {
      const V exact = lanes.template load<float>(master + 4 * i);
      weight =
          hn::IfThenElse(widen<T>(Floats(), narrow<T>(Floats(), exact)) == weight, exact, weight);
    }
    V g = lanes.template load<T>(grad + i * sizeof(T));
    if (decays) g = hn::MulAdd(decay, weight, g);
    V change = grad_rate * g;
    if (first != nullptr) {
      const V sum =
          hn::MulAdd(first_keep, lanes.template load<float>(first + 4 * i), first_gain * g);
      lanes.template store<float>(first + 4 * i, sum);
      change = hn::MulAdd(first_rate, sum, change);
    }
    if (second != nullptr) {
      const V sum =
          hn::MulAdd(second_keep, lanes.template load<float>(second + 4 * i), second_gain * g * g);
      lanes.template store<float>(second + 4 * i, sum);
      change /= hn::MulAdd(hn::Sqrt(sum), root_gain, eps);
    }
    weight = hn::MulSub(weight, shrink, change);
    if constexpr (sizeof(T) < 4) lanes.template store<float>(master + 4 * i, weight);
    lanes.template store<T>(parameter + i * sizeof(T), weight);
  };
  for (const Segment& run : runs) {
    int64_t i = run.at[0];
    const int64_t end = i + run.lanes;
    for (; i + float_lanes <= end; i += float_lanes) step(i, Lanes<true>());
    if (i < end) step(i, Lanes<false>{end - i});
  }
}

struct SelectUpdate {
  template <class T>
  static auto kernel() {
    return &update_runs<T>;
  }
};

}  // namespace

void update_part(const fused::Update& update, std::span<const Segment> runs) {
  select_by_float<SelectUpdate>(update.parameter.dtype())(update, runs);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {
namespace {

struct Runs {
  Segments segments;
  int64_t footprint() const { return std::ssize(segments.all) * int64_t{sizeof(Segment)}; }
};

}  // namespace

HWY_EXPORT(update_part);

bool update(const fused::Update& update) {
  const Tensor& parameter = update.parameter;
  if (!is_narrow_float(parameter.dtype()) || update.largest_second) return false;
  for (const OptionalTensor& tensor :
       {OptionalTensor(update.grad), update.master, update.first, update.second}) {
    if (tensor && Operand(*tensor).view.axes != Operand(parameter).view.axes) return false;
  }
  const View view{.axes = parameter.view().axes};
  PlanKey key;
  key.add(view);
  const int width = parameter.numel() > mib ? 65536 : 4096;
  const auto runs = cached_plan<Runs>(key, [&] { return Runs{{{view}, std::array{1}, width}}; });
  const std::span<const Segment> all = runs->segments.all;
  // Threads share the full runs, which are most of the work, evenly.
  for (const auto part :
       {all.first(runs->segments.full_count), all.subspan(runs->segments.full_count)}) {
    int64_t elements = 0;
    for (const Segment& run : part) elements += run.lanes;
    parallel_for(std::ssize(part), elements * 48, [&](int64_t begin, int64_t end) {
      if (begin < end) HWY_DYNAMIC_DISPATCH(update_part)(update, part.subspan(begin, end - begin));
    });
  }
  return true;
}

}  // namespace tilewise::cpu
#endif
