#include "backends/cuda/rows.cuh"
#include "backends/cuda/totals.cuh"

namespace tilewise::cuda {
namespace {

struct Softmax {
  enum : std::uint8_t { input, output };
  using Total = Reduced<Reducer<Reduction::Kind::exp_sum, double>>;
  static constexpr int operands = 2;
  static constexpr bool folds = true;
  static constexpr bool writes = true;
  struct Finished {
    float largest;
    /// The logarithm of the sum, or its reciprocal.
    float scale;
  };

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    float largest = x[0];
#pragma unroll
    for (int i = 1; i < lane_count; ++i) largest = x[i] > largest || is_nan(x[i]) ? x[i] : largest;
    const float sum = sum_of(cells.count(),
                             [&](int i) { return x[i] == largest ? 1 : std::exp(x[i] - largest); });
    total.merge({largest, sum, 1});
  }

  __device__ Finished finish(const Total& total, const Row<operands>& /*row*/,
                             bool /*is_first*/) const {
    // As in PyTorch, an infinite maximum makes the whole row NaN.
    const double sum = total.second + total.first * 0;
    return {static_cast<float>(total.first),
            static_cast<float>(logarithm ? std::log(sum) : 1 / sum)};
  }

  __device__ void write(const Finished& row, const Cells<operands>& cells) const {
    const Lanes<float> x = read(cells[input]);
    cuda::write(cells[output], lanes_of([&](int i) {
                  return logarithm ? x[i] - row.largest - row.scale
                                   : std::exp(x[i] - row.largest) * row.scale;
                }));
  }

  bool logarithm;
};

struct SoftmaxGradient {
  enum : std::uint8_t { output, grad, input_grad };
  using Total = Reduced<Reducer<Reduction::Kind::sum, double>>;
  static constexpr int operands = 3;
  static constexpr bool folds = true;
  static constexpr bool writes = true;

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const Lanes<float> g = read(cells[grad]);
    const Lanes<float> y = logarithm ? g : read(cells[output]);
    total.merge(
        {sum_of(cells.count(), [&](int i) { return logarithm ? g[i] : g[i] * y[i]; }), 0, 1});
  }

  __device__ float finish(const Total& total, const Row<operands>& /*row*/,
                          bool /*is_first*/) const {
    return total.first;
  }

  __device__ void write(float sum, const Cells<operands>& cells) const {
    const Lanes<float> g = read(cells[grad]);
    const Lanes<float> y = read(cells[output]);
    cuda::write(cells[input_grad], lanes_of([&](int i) {
                  return logarithm ? g[i] - std::exp(y[i]) * sum : (g[i] - sum) * y[i];
                }));
  }

  bool logarithm;
};

}  // namespace

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm) {
  const Operand x(input);
  const Operand y(output);
  return is_narrow(input) && for_rows(Softmax{logarithm}, {&x, &y}, 1ULL << dim);
}

bool softmax_backward(const Tensor& input_grad, const Tensor& grad, const Tensor& output,
                      int64_t dim, bool logarithm) {
  const Operand y(output);
  const Operand g(grad);
  const Operand result(input_grad);
  return is_narrow(output) && for_rows(SoftmaxGradient{logarithm}, {&y, &g, &result}, 1ULL << dim);
}

}  // namespace tilewise::cuda
