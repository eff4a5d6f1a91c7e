#include "backends/cpu/dense.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/rows/group_slabs.hpp"
#include "backends/cpu/rows/norm_kernels.hpp"
#include "backends/cpu/rows/span_totals.hpp"
#include "core/cast.hpp"

#include <cmath>

namespace tilewise::cpu {
namespace {

using primitives::Reduction;
using Slab = GroupSlabs::Slab;

/// The mean and variance of each group of a slab.
class SlabMoments {
 public:
  SlabMoments(const Operand& src, int64_t group_size) {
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

  std::pair<double, double> of(int64_t group) const {
    const double* const means = reinterpret_cast<const double*>(moments_->data()) + group * parts_;
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < parts_; ++i) mean += means[i];
    mean /= static_cast<double>(parts_);
    for (int64_t i = 0; i < parts_; ++i)
      variance += means[count_ + i] + (means[i] - mean) * (means[i] - mean);
    return {mean, variance / static_cast<double>(parts_)};
  }

 private:
  int64_t parts_;  // The statistics that make up a group's.
  int64_t count_;
  std::optional<Storage> moments_;  // The means, then the variances.
};

/// The factors of an affine kernel, for each channel of each sample of a slab.
class Factors {
 public:
  explicit Factors(const Slab& slab)
      : rows_(slab.samples * slab.channels), storage_(4 * rows_ * 4) {}

  float* centre() const { return reinterpret_cast<float*>(storage_.data()); }
  float* scale() const { return centre() + rows_; }
  float* shift() const { return centre() + 2 * rows_; }
  float* gain() const { return centre() + 3 * rows_; }
  AffineArguments arguments(int64_t second = 0) const {
    const std::byte* const data = storage_.data();
    return {data, data + 4 * rows_, data + 8 * rows_, data + 12 * rows_, second};
  }

 private:
  int64_t rows_;
  Storage storage_;
};

float entry_of(const Dense& table, int64_t channel, float otherwise) {
  return table.data() != nullptr ? load<float>(table.data() + 4 * channel) : otherwise;
}

}  // namespace

bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                const primitives::Continuation& then) {
  if (!is_narrow_float(input.dtype())) return false;
  const Dense weights = Dense::floats(weight);
  const Dense biases = Dense::floats(bias);
  auto* const means = static_cast<float*>(mean.data());
  auto* const rstds = static_cast<float*>(rstd.data());
  const GroupSlabs slabs(input, output, mean.shape()[1], 256 * kib);
  const int64_t size = slabs.group_size();
  slabs.for_each(then ? 40 : 16, [&](const Slab& slab, int64_t next) {
    const Operand src = slab.of(input);
    const SlabMoments moments(src, size);
    const Factors factors(slab);
    float* const centre = factors.centre();
    float* const scale = factors.scale();
    float* const shift = factors.shift();
    for (int64_t group = 0; group * size < slab.samples * slab.channels; ++group) {
      const auto [exact, variance] = moments.of(group);
      const float high = means[slab.group + group] = static_cast<float>(exact);
      const float r = rstds[slab.group + group] = static_cast<float>(1 / std::sqrt(variance + eps));
      const auto low = static_cast<float>(exact - high);
      int64_t channel = slab.channel + group * size % slab.channels;
      for (int64_t i = group * size; i < (group + 1) * size; ++i, ++channel) {
        centre[i] = high;
        scale[i] = r * entry_of(weights, channel, 1);
        shift[i] = entry_of(biases, channel, 0) - low * scale[i];
      }
    }
    std::vector<Operand> terms;
    for (const Operand& term : then.inputs) terms.push_back(slab.of(term));
    const AffineArguments arguments = factors.arguments();
    run_rows(slab.of(output), src,
             {.dims = bits_from(2),
              .select = affine_kernel,
              .arguments = &arguments,
              .table = slab.table(src.view.extents()),
              .needs_whole_rows = false,
              .work = 8,
              .traffic = 2 * input.numel() * itemsize(input.dtype()),
              .next_job = next,
              .then = {then.program, terms}});
  });
  return true;
}

bool group_norm_backward(const fused::NormGradients& grads, const Tensor& input, const Tensor& mean,
                         const Tensor& rstd, const OptionalTensor& weight) {
  if (!is_narrow_float(input.dtype())) return false;
  const Tensor x = laid_out_as(input, grads.input);
  const Tensor g = laid_out_as(grads.output, grads.input);
  const int64_t to_grad = Operand(g).base() - Operand(x).base();
  const Dense weights = Dense::floats(weight);
  const auto* const means = static_cast<const float*>(mean.data());
  const auto* const rstds = static_cast<const float*>(rstd.data());
  const int64_t cells = x.numel() / x.shape()[0] / x.shape()[1];
  const SpanTotals by_sample(x.shape()[0], x.shape()[1]);
  const GroupSlabs slabs(x, grads.input, mean.shape()[1], 128 * kib);
  const int64_t size = slabs.group_size();
  slabs.for_each(24, [&](const Slab& slab, int64_t next) {
    const Operand src = slab.of(x);
    const int64_t rows = slab.samples * slab.channels;
    const Factors factors(slab);
    for (int64_t group = 0; group * size < rows; ++group)
      std::fill_n(factors.centre() + group * size, size, means[slab.group + group]);
    const AffineArguments arguments = factors.arguments(to_grad);
    const int64_t spans = std::clamp<int64_t>(std::min(rows * cells / 65536, cells / 32), 1, 64);
    const SpanTotals totals(spans, rows);
    const RowSumsArguments sums{to_grad, arguments.centre, totals.sums()};
    RowMap map{.dims = bits_from(2),
               .select = row_sums_kernel,
               .arguments = &sums,
               .table = slab.table(src.view.extents()),
               .needs_whole_rows = false,
               .work = 8,
               .traffic = 0,
               .spans = spans};
    run_rows(src, src, map);

    for (int64_t group = 0; group * size < rows; ++group) {
      const double r = rstds[slab.group + group];
      const int64_t sample = slab.sample + group * size / slab.channels;
      int64_t channel = slab.channel + group * size % slab.channels;
      std::array<double, 2> weighted{};
      for (int64_t i = group * size; i < (group + 1) * size; ++i, ++channel) {
        const double w = entry_of(weights, channel, 1);
        factors.gain()[i] = static_cast<float>(w * r);
        for (const int table : {0, 1}) {
          double sum = 0;
          for (int64_t span = 0; span < spans; ++span)
            sum += load<float>(sums.sums.of(span, table) + 4 * i);
          if (table == 0) sum *= r;
          store(by_sample.sums().of(sample, table) + 4 * channel, static_cast<float>(sum));
          weighted[table] += w * sum;
        }
      }
      const double share = -r / static_cast<double>(size * cells);
      std::fill_n(factors.scale() + group * size, size,
                  static_cast<float>(share * r * weighted[0]));
      std::fill_n(factors.shift() + group * size, size, static_cast<float>(share * weighted[1]));
    }
    if (!grads.wants_input) return;
    map.select = affine_of_two_kernel;
    map.arguments = &arguments;
    map.traffic = 3 * x.numel() * itemsize(x.dtype());
    map.next_job = next;
    map.spans = 0;
    run_rows(slab.of(grads.input), src, map);
  });
  by_sample.write(0, grads.weight);
  by_sample.write(1, grads.bias);
  return true;
}

}  // namespace tilewise::cpu
