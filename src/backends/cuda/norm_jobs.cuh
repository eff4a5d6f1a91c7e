#pragma once

// What layer norm and group norm do to a row. They differ only in which dims its cells are. A mean
// is two floats, of which the second is what the first has lost.

#include "backends/cuda/rows.cuh"
#include "backends/cuda/totals.cuh"

namespace tilewise::cuda {

struct Statistics {
  __device__ float standard(float x) const { return (x - mean - rest) * rstd; }

  float mean;
  float rest;
  float rstd;
};

/// Stores the statistics that are asked for, and with `Writes` the result.
template <bool Writes>
struct Normalize {
  enum : std::uint8_t { input, output, weight, bias, mean, rest, rstd };
  using Total = Reduced<Reducer<Reduction::Kind::moments, double>>;
  static constexpr int operands = 7;
  static constexpr bool folds = true;
  static constexpr bool writes = Writes;

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    const int count = cells.count();
    const auto average = [&](float about) {
      return sum_of(count, [&](int i) { return x[i] - about; }) * (1.0F / count);
    };
    const float centre = centred ? x[0] + average(x[0]) : 0;
    const float drift = centred ? average(centre) : 0;
    const float squares =
        sum_of(count, [&](int i) { return (x[i] - centre - drift) * (x[i] - centre - drift); });
    total.merge({double{centre} + drift, squares, static_cast<double>(count)});
  }

  __device__ Statistics finish(const Total& total, const Row<operands>& row, bool is_first) const {
    const double centre = total.first;
    const double variance = total.second / total.count;
    const auto high = static_cast<float>(centre);
    const Statistics found{high, static_cast<float>(centre - high),
                           static_cast<float>(1 / std::sqrt(variance + eps))};
    if (is_first) {
      write_one(row[mean], found.mean);
      write_one(row[rest], found.rest);
      write_one(row[rstd], found.rstd);
    }
    return found;
  }

  __device__ void write(const Statistics& row, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    const Lanes<float> w = read(cells[weight], 1.0F);
    const Lanes<float> b = read(cells[bias]);
    cuda::write(cells[output],
                lanes_of([&](int i) { return std::fma(row.standard(x[i]), w[i], b[i]); }));
  }

  double eps;
  bool centred;
};

/// The sums of the gradient and of the gradient times the standardised input, over any dims.
struct GradientSums {
  enum : std::uint8_t { input, grad, mean, rest, rstd, levels, tilts };
  using Total = TwoSums;
  static constexpr int operands = 7;
  static constexpr bool folds = true;
  static constexpr bool writes = false;

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    const Lanes<float> g = read(cells[grad]);
    const Lanes<float> m = read(cells[mean]);
    const Lanes<float> low = read(cells[rest]);
    const Lanes<float> r = read(cells[rstd]);
    total.merge(
        {sum_of(cells.count(), [&](int i) { return g[i]; }), sum_of(cells.count(), [&](int i) {
           return g[i] * Statistics{m[i], low[i], r[i]}.standard(x[i]);
         })});
  }

  __device__ void finish(const Total& total, const Row<operands>& row, bool is_first) const {
    if (!is_first) return;
    write_one<float>(row[levels], total.first);
    write_one<float>(row[tilts], total.second);
  }
};

/// Writes the input's gradient. It needs those two sums over each row, with the gradient weighted:
/// it takes them itself if it `folds`, and else they are pairs of floats in `sums`.
struct InputGradient {
  enum : std::uint8_t { input, grad, weight, mean, rest, rstd, sums, input_grad };
  using Total = TwoSums;
  static constexpr int operands = 8;
  static constexpr bool writes = true;
  struct Finished {
    Statistics statistics;
    float level;
    float tilt;
  };

  __device__ static Statistics statistics_of(const Row<operands>& row) {
    return {*row[mean].first<float>(), row[rest].data != nullptr ? *row[rest].first<float>() : 0,
            *row[rstd].first<float>()};
  }

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Statistics row = statistics_of(cells.row);
    const Lanes<float> x = read(cells[input]);
    const Lanes<float> g = read(cells[grad]);
    const Lanes<float> w = read(cells[weight], 1.0F);
    total.merge({sum_of(cells.count(), [&](int i) { return g[i] * w[i]; }),
                 sum_of(cells.count(), [&](int i) { return g[i] * w[i] * row.standard(x[i]); })});
  }

  __device__ Finished finish(Total total, const Row<operands>& row, bool /*is_first*/) const {
    if (!folds) total = {row[sums].first<float>()[0], row[sums].first<float>()[1]};
    return {statistics_of(row), static_cast<float>(centred ? total.first / count : 0),
            static_cast<float>(total.second / count)};
  }

  __device__ void write(const Finished& row, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    const Lanes<float> g = read(cells[grad]);
    const Lanes<float> w = read(cells[weight], 1.0F);
    cuda::write(cells[input_grad], lanes_of([&](int i) {
                  return (g[i] * w[i] - row.level - row.statistics.standard(x[i]) * row.tilt) *
                         row.statistics.rstd;
                }));
  }

  bool folds;
  bool centred;
  int64_t count;
};

}  // namespace tilewise::cuda
