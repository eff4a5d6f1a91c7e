// Softmax, layer norm and group norm.

#include <tilewise/runtime.hpp>

#include "backends/cpu/dense.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/rows/norm_kernels.hpp"
#include "core/arithmetic.hpp"
#include "core/cast.hpp"
#include "core/parallel.hpp"

#include <cmath>

namespace tilewise::cpu {
namespace {

using primitives::Reduction;

constexpr std::uint64_t bits_from(int64_t first) { return ~std::uint64_t{0} << first; }

int64_t traffic_of(const Tensor& tensor) { return 2 * tensor.numel() * itemsize(tensor.dtype()); }

/// Some whole groups of some samples, small enough to stay in cache from the statistics to the
/// result if a group is.
class GroupSlab {
 public:
  GroupSlab(const Operand& src, int64_t group_size) : src_(src), group_size_(group_size) {
    // Statistics are taken by group where the channels can be viewed so. Where channels are the
    // lanes of a vector they are taken by channel, and put together afterwards.
    Ints sizes = src.view.extents();
    const bool channels_last =
        lowest_stride(src.view.axes[1]) == 1 && src.view.volume() > sizes[0] * sizes[1];
    sizes[1] /= group_size;
    sizes.insert_at(2, group_size);
    const std::optional<View> by_group =
        channels_last ? std::nullopt : reshape_view(src.view, sizes, true);
    parts_ = by_group ? 1 : group_size;
    const Operand parted(*src.storage, src.dtype, by_group.value_or(src.view));
    Ints kept(parted.view.rank(), 1);
    for (int dim = 0; dim < 2; ++dim) kept[dim] = parted.view.axes[dim].extent;
    count_ = kept[0] * kept[1];
    const Storage& storage = moments_.emplace(2 * count_ * 8);
    const Operand means(storage, float64, dense_view(kept));
    Operand variances = means;
    variances.view.base = count_;
    const int64_t cells = src.view.volume() / count_;
    cpu::reduce(&means, &variances, parted,
                {.kind = Reduction::Kind::moments,
                 .dims = bits_from(2),
                 .divisor = static_cast<double>(cells)});
  }

  /// `weight` and `bias` start at the slab's first channel, and `means` and `rstds` at its first
  /// group. With several samples, the slab has all channels.
  void normalize(const Operand& dst, const std::byte* weight, const std::byte* bias, double eps,
                 float* means, float* rstds, int64_t traffic, int64_t next_slab) const {
    const int64_t channels = src_.view.axes[1].extent;
    const int64_t rows = src_.view.axes[0].extent * channels;
    const Storage table(3 * rows * 4);
    auto* const centre = reinterpret_cast<float*>(table.data());
    float* const scale = centre + rows;
    float* const shift = scale + rows;
    for (int64_t group = 0; group < count_ / parts_; ++group) {
      const auto [mean, variance] = moments_of(group);
      const float high = means[group] = static_cast<float>(mean);
      const float rstd = rstds[group] = static_cast<float>(1 / std::sqrt(variance + eps));
      const auto low = static_cast<float>(mean - high);
      const int64_t first = group * group_size_;
      const int64_t channel = first % channels;
      for (int64_t i = 0; i < group_size_; ++i) {
        const float factor =
            weight != nullptr ? rstd * load<float>(weight + 4 * (channel + i)) : rstd;
        centre[first + i] = high;
        scale[first + i] = factor;
        shift[first + i] =
            (bias != nullptr ? load<float>(bias + 4 * (channel + i)) : 0) - low * factor;
      }
    }
    const AffineArguments arguments{table.data(), table.data() + 4 * rows, table.data() + 8 * rows};
    Ints sizes(dst.view.rank(), 1);
    sizes[0] = rows / channels;
    sizes[1] = channels;
    run_rows(dst, src_,
             {.dims = bits_from(2),
              .select = affine_kernel,
              .arguments = &arguments,
              .table = repeated_view(dense_view(sizes), dst.view.extents()),
              .needs_whole_rows = false,
              .work = 8,
              .traffic = traffic,
              .next_job = next_slab});
  }

 private:
  std::pair<double, double> moments_of(int64_t group) const {
    const double* const means = reinterpret_cast<const double*>(moments_->data()) + group * parts_;
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < parts_; ++i) mean += means[i];
    mean /= static_cast<double>(parts_);
    for (int64_t i = 0; i < parts_; ++i)
      variance += means[count_ + i] + (means[i] - mean) * (means[i] - mean);
    return {mean, variance / static_cast<double>(parts_)};
  }

  const Operand& src_;
  int64_t group_size_;
  int64_t parts_;  // The statistics that make up a group's.
  int64_t count_;
  std::optional<Storage> moments_;  // The means, then the variances.
};

}  // namespace

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm) {
  return is_narrow_float(input.dtype()) && run_rows(output, input,
                                                    {.dims = std::uint64_t{1} << dim,
                                                     .select = softmax_kernel,
                                                     .arguments = &logarithm,
                                                     .table = std::nullopt,
                                                     .needs_whole_rows = true,
                                                     .work = 32,
                                                     .traffic = traffic_of(input)});
}

bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                bool centred) {
  if (!is_narrow_float(input.dtype())) return false;
  const Dense weights = Dense::floats(weight);
  const Dense biases = Dense::floats(bias);
  const LayerNormArguments arguments{weights.data(), biases.data(), static_cast<float>(eps),
                                     centred};
  const View table = dense_view(Ints(input.shape().end() - count, input.shape().end()));
  return run_rows(output, input,
                  {.dims = bits_from(input.ndim() - count),
                   .select = layer_norm_kernel,
                   .arguments = &arguments,
                   .table = repeated_view(table, input.shape().sizes()),
                   .needs_whole_rows = true,
                   .work = 20,
                   .traffic = traffic_of(input)});
}

bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  if (!is_narrow_float(input.dtype())) return false;
  const Dense weights = Dense::floats(weight);
  const Dense biases = Dense::floats(bias);
  const int64_t samples = mean.shape()[0];
  const int64_t groups = mean.shape()[1];
  const int64_t group_size = input.shape()[1] / groups;
  const int64_t bytes = input.numel() * itemsize(input.dtype());
  // A slab of a few channels would use only a part of each line or tile, if they lie within those.
  const Axis& channels = input.view().axes[1];
  const bool separable =
      channels.is_plain() && lowest_stride(channels) != 1 && output.view().axes[1].is_plain();
  const int64_t wanted =
      std::max<int64_t>(1, std::min(256 * kib, bytes / 4) / (bytes / samples / groups));
  const int64_t slab_groups =
      separable ? std::min<int64_t>(groups, std::bit_floor<std::uint64_t>(wanted)) : groups;
  const int64_t slab_samples = slab_groups == groups ? std::max<int64_t>(1, wanted / groups) : 1;
  const int64_t slabs_a_sample = ceil_div(groups, slab_groups);
  const int64_t slabs = ceil_div(samples, slab_samples) * slabs_a_sample;

  const auto start_of = [&](int64_t slab) {
    return std::array{slab / slabs_a_sample * slab_samples, slab % slabs_a_sample * slab_groups};
  };
  const auto slab_of = [&](Operand operand, int64_t slab) {
    const auto [sample, group] = start_of(slab);
    operand.view.slice(0, sample, std::min(slab_samples, samples - sample));
    operand.view.slice(1, group * group_size, std::min(slab_groups, groups - group) * group_size);
    return operand;
  };
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t slab = begin; slab < end; ++slab) {
      const int64_t sample = start_of(slab)[0];
      const int64_t group = start_of(slab)[1];
      const Operand dst = slab_of(output, slab);
      const Operand src = slab_of(input, slab);
      // While this slab is written from cache, the next is fetched, if both fit.
      const bool fetches = slab + 1 < end && bytes / slabs <= 400 * kib;
      const int64_t next = fetches ? slab_of(input, slab + 1).base() - src.base() : 0;
      const auto from_channel = [&](const Dense& table) {
        return table.data() != nullptr ? table.data() + 4 * group * group_size : nullptr;
      };
      const auto from_group = [&](const Tensor& stats) {
        return static_cast<float*>(stats.data()) + sample * groups + group;
      };
      GroupSlab(src, group_size)
          .normalize(dst, from_channel(weights), from_channel(biases), eps, from_group(mean),
                     from_group(rstd), traffic_of(input), next);
    }
  };
  // With few slabs, each is shared among the threads instead.
  if (slabs >= 2 * get_num_threads() || slabs % get_num_threads() == 0) {
    parallel_for(slabs, input.numel() * 16, run);
  } else {
    run(0, slabs);
  }
  return true;
}

}  // namespace tilewise::cpu
