// Gives the operands of a norm common extents, and runs its jobs on them.

#include "backends/cuda/norm_jobs.cuh"

#include <forward_list>

namespace tilewise::cuda {
namespace {

/// Bits for the dims from `first` on.
std::uint64_t dims_from(int64_t first) { return ~0ULL << first; }

/// Holds operands that are repeated to the same extents.
class Frame {
 public:
  Frame(const Ints& extents, Device device) : extents_(extents), device_(device) {}

  const Operand* add(const Operand& operand) {
    return &operands_.emplace_front(spread(operand, extents_));
  }

  /// Row-major `values` that stand for the dims from `first` to before `last`.
  const Operand* add_over(Operand values, int64_t first, int64_t last) {
    Ints sizes(extents_.size() - first, 1);
    std::copy(extents_.begin() + first, extents_.begin() + last, sizes.begin());
    values.view.axes = dense_view(sizes).axes;
    return add(values);
  }

  /// The same for a tensor of any float dtype and layout, or for none.
  const Operand* add_over(const OptionalTensor& tensor, int64_t first, int64_t last) {
    if (!tensor) return nullptr;
    const bool is_ready =
        is_narrow(*tensor) && !is_block_float(tensor->dtype()) && is_one_run(tensor->view());
    return add_over(is_ready ? Operand(*tensor) : *scratch_.emplace_front(*tensor, float32), first,
                    last);
  }

  /// New floats for the first `count` dims.
  const Operand* add_new(int64_t count) {
    return add_over(
        *scratch_.emplace_front(Ints(extents_.begin(), extents_.begin() + count), float32, device_),
        0, count);
  }

 private:
  Ints extents_;
  Device device_;
  std::forward_list<Scratch> scratch_;
  std::forward_list<Operand> operands_;
};

/// (N, C, *) as (N, groups, C / groups, *), unless the edges of groups cut through faces.
std::optional<Operand> by_group(const Tensor& tensor, int64_t groups) {
  Ints sizes = tensor.shape().sizes();
  sizes[1] /= groups;
  sizes.insert_at(1, groups);
  const std::optional<View> view = reshape_view(tensor.view(), sizes, tensor.layout().is_tiled());
  if (!view || !is_narrow(tensor)) return std::nullopt;
  return Operand(tensor, *view);
}

/// From the two sums of each channel, the weighted ones of each group.
struct GroupSums {
  enum : std::uint8_t { levels, tilts, weight, sums };
  using Total = TwoSums;
  static constexpr int operands = 4;
  static constexpr bool folds = true;
  static constexpr bool writes = false;

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Lanes<float> level = read(cells[levels]);
    const Lanes<float> tilt = read(cells[tilts]);
    const Lanes<float> w = read(cells[weight], 1.0F);
    total.merge({sum_of(cells.count(), [&](int i) { return level[i] * w[i]; }),
                 sum_of(cells.count(), [&](int i) { return tilt[i] * w[i]; })});
  }

  __device__ void finish(const Total& total, const Row<operands>& row, bool is_first) const {
    if (!is_first) return;
    row[sums].first<float>()[0] = total.first;
    row[sums].first<float>()[1] = total.second;
  }
};

}  // namespace

bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred,
                const primitives::Continuation& then) {
  if (!is_narrow(input)) return false;
  const int64_t rank = input.ndim();
  Frame frame(input.shape().sizes(), input.device());
  if (!for_rows(Normalize<true>{eps, centred},
                {frame.add(input), frame.add(output), frame.add_over(weight, rank - count, rank),
                 frame.add_over(bias, rank - count, rank)},
                dims_from(rank - count))) {
    return false;
  }
  then.run(output);
  return true;
}

bool layer_norm_backward(const fused::NormGradients& grads, const Tensor& input, int64_t count,
                         const OptionalTensor& weight, double eps, bool centred) {
  if (!is_narrow(input) || !is_narrow(grads.output)) return false;
  const int64_t rank = input.ndim();
  const int64_t kept = rank - count;
  Frame frame(input.shape().sizes(), input.device());
  const Operand* const x = frame.add(input);
  const Operand* const g = frame.add(grads.output);
  const Operand* const mean = frame.add_new(kept);
  const Operand* const rest = frame.add_new(kept);
  const Operand* const rstd = frame.add_new(kept);
  const int64_t cells = input.numel() / without_repeats(mean->view).volume();
  return for_rows(Normalize<false>{eps, centred}, {x, nullptr, nullptr, nullptr, mean, rest, rstd},
                  dims_from(kept)) &&
         (!(grads.weight || grads.bias) ||
          for_rows(GradientSums{},
                   {x, g, mean, rest, rstd, frame.add_over(grads.bias, kept, rank),
                    frame.add_over(grads.weight, kept, rank)},
                   ~dims_from(kept))) &&
         (!grads.wants_input || for_rows(InputGradient{true, centred, cells},
                                         {x, g, frame.add_over(weight, kept, rank), mean, rest,
                                          rstd, nullptr, frame.add(grads.input)},
                                         dims_from(kept)));
}

bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                const primitives::Continuation& then) {
  const std::optional<Operand> x = by_group(input, mean.shape()[1]);
  const std::optional<Operand> y = by_group(output, mean.shape()[1]);
  if (!x || !y) return false;
  Frame frame(x->view.extents(), input.device());
  if (!for_rows(Normalize<true>{eps, true},
                {&*x, &*y, frame.add_over(weight, 1, 3), frame.add_over(bias, 1, 3),
                 frame.add_over(Operand(mean), 0, 2), nullptr, frame.add_over(Operand(rstd), 0, 2)},
                dims_from(2))) {
    return false;
  }
  then.run(output);
  return true;
}

bool group_norm_backward(const fused::NormGradients& grads, const Tensor& input, const Tensor& mean,
                         const Tensor& rstd, const OptionalTensor& weight) {
  const int64_t samples = mean.shape()[0];
  const int64_t groups = mean.shape()[1];
  const std::optional<Operand> x = by_group(input, groups);
  const std::optional<Operand> g = by_group(grads.output, groups);
  const std::optional<Operand> result = by_group(grads.input, groups);
  if (!x || !g || !result) return false;
  Frame frame(x->view.extents(), input.device());
  const Operand* const centre = frame.add_over(Operand(mean), 0, 2);
  const Operand* const scale = frame.add_over(Operand(rstd), 0, 2);

  // One pass over the input gives the sums of each channel. All else follows from those.
  const Ints channels{samples, groups, input.shape()[1] / groups};
  const Scratch levels(channels, float32, input.device());
  const Scratch tilts(channels, float32, input.device());
  if (!for_rows(GradientSums{},
                {&*x, &*g, centre, nullptr, scale, frame.add_over(*levels, 0, 3),
                 frame.add_over(*tilts, 0, 3)},
                dims_from(3))) {
    return false;
  }
  for (const auto& [total, terms] :
       {std::pair(&grads.bias, &levels), std::pair(&grads.weight, &tilts)}) {
    if (!*total) continue;
    Operand sums(**total);
    sums.view.axes = dense_view(Ints{1, groups, channels[2]}).axes;
    cuda::reduce(&sums, nullptr, **terms, {.dims = 1});
  }
  if (!grads.wants_input) return true;

  const Scratch pairs({samples, groups, 2}, float32, input.device());
  Operand sums = *pairs;
  sums.view.slice(2, 0, 1);
  Frame small(channels, input.device());
  for_rows(GroupSums{}, {&*levels, &*tilts, small.add_over(weight, 1, 3), small.add(sums)},
           dims_from(2));
  sums.view.axes.resize(x->view.rank());
  return for_rows(
      InputGradient{false, true, input.numel() / mean.numel()},
      {&*x, &*g, frame.add_over(weight, 1, 3), centre, nullptr, scale, frame.add(sums), &*result},
      dims_from(2));
}

}  // namespace tilewise::cuda
