#include "backends/cpu/attention/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using math::V;

HWY_INLINE V at(const float* values, int64_t i) { return hn::Load(Floats(), values + i); }
HWY_INLINE void put(float* values, int64_t i, V value) { hn::Store(value, Floats(), values + i); }

HWY_INLINE V score_at(const ScoreRow& row, int64_t i) {
  V score = at(row.scores, i) * splat(row.scale);
  if (row.mask != nullptr) {
    const V term = at(row.mask, i);
    score = row.mask_was_bool ? hn::IfThenElse(term == splat(0), splat(-math::infinity), score)
                              : score + term;
  }
  return i + float_lanes > row.visible ? Lanes<false>{row.visible - i}.keep(score, -math::infinity)
                                       : score;
}

/// While every key is hidden, all weights stay 0.
HWY_INLINE V shift_for(V largest) {
  return math::at_least(largest, std::numeric_limits<float>::lowest());
}

/// Calls `use(i, exp(exponent(i)))` for each vector of `count` elements.
template <class Exponent, class Use>
HWY_INLINE int64_t for_each_exp(int64_t count, const Exponent& exponent, const Use& use) {
  int64_t i = 0;
  for (; i + (math::pack_size - 1) * float_lanes < count; i += math::pack_size * float_lanes) {
    math::Pack<V> pack;
    unrolled<math::pack_size>(
        [&](int k) TILEWISE_LAMBDA { pack.parts[k] = exponent(i + k * float_lanes); });
    pack = math::exp_of_small(pack);
    unrolled<math::pack_size>([&](int k)
                                  TILEWISE_LAMBDA { use(i + k * float_lanes, pack.parts[k]); });
  }
  for (; i < count; i += float_lanes) use(i, math::exp_of_small(exponent(i)));
  return i;
}

void weigh(const ScoreRow& shared, const RunningSoftmax& softmax) {
  const ScoreRow row = shared;
  V best = splat(*softmax.largest);
  for (int64_t i = 0; i < row.visible; i += float_lanes) {
    const V score = score_at(row, i);
    put(row.scores, i, score);
    best = hn::Max(score, best);
  }
  const V largest = hn::MaxOfLanes(Floats(), best);
  const V shift = shift_for(largest);
  V total = splat(0);
  const int64_t end = for_each_exp(
      row.visible, [&](int64_t i) TILEWISE_LAMBDA { return at(row.scores, i) - shift; },
      [&](int64_t i, V weight) TILEWISE_LAMBDA {
        total += weight;
        put(row.scores, i, row.kept != nullptr ? weight * at(row.kept, i) : weight);
      });
  for (int64_t i = end; i < row.count; i += float_lanes) put(row.scores, i, splat(0));
  float sum = hn::GetLane(hn::SumOfLanes(Floats(), total));
  if (softmax.width > 0) {
    const V fade = math::exp_of_small(splat(*softmax.largest) - shift);
    for (int64_t i = 0; i < softmax.width; i += float_lanes)
      put(softmax.sums, i, at(softmax.sums, i) * fade);
    sum += *softmax.total * hn::GetLane(fade);
  }
  *softmax.total = sum;
  *softmax.largest = hn::GetLane(largest);
}

void differentiate(const ScoreRow& shared, const SoftmaxSlopes& softmax) {
  const ScoreRow row = shared;
  float* const slopes = softmax.slopes;
  const V shift = shift_for(splat(softmax.largest));
  const V share = splat(softmax.total == 0 ? 0 : 1 / softmax.total);
  const V pull = splat(softmax.pull);
  const V gain = splat(softmax.dropout_gain);
  const int64_t end = for_each_exp(
      row.visible, [&](int64_t i) TILEWISE_LAMBDA { return score_at(row, i) - shift; },
      [&](int64_t i, V grown) TILEWISE_LAMBDA {
        const V weight = grown * share;
        const V dropped = row.kept != nullptr ? weight * at(row.kept, i) * gain : weight;
        const V slope = hn::NegMulAdd(weight, pull, dropped * at(slopes, i)) * splat(row.scale);
        put(row.scores, i, dropped);
        // The slope of a hidden key may be anything.
        put(slopes, i, hn::IfThenZeroElse(weight == splat(0), slope));
      });
  for (int64_t i = end; i < row.count; i += float_lanes) {
    put(row.scores, i, splat(0));
    put(slopes, i, splat(0));
  }
}

float dot(const float* a, const float* b, int64_t count) {
  V sum = splat(0);
  for (int64_t i = 0; i < count; i += float_lanes) {
    const int64_t lanes = std::min<int64_t>(float_lanes, count - i);
    sum = hn::MulAdd(load_floats<float>(Floats(), a + i, lanes),
                     load_floats<float>(Floats(), b + i, lanes), sum);
  }
  return hn::GetLane(hn::SumOfLanes(Floats(), sum));
}

}  // namespace

AttentionKernels select_attention() { return {weigh, differentiate, dot}; }

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_attention);

AttentionKernels attention_kernels() { return HWY_DYNAMIC_DISPATCH(select_attention)(); }

}  // namespace tilewise::cpu
#endif
