// Each compute kernel at sizes round a vector, a face and a tile, mainly for the sanitizers' sake:
// row-major tensors end at their last element. The Python tests go into the values in more depth.

#include "oracle.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace tilewise::test {
namespace {

using testing::ElementsAre;

class Compute : public OnEveryBackend {
 protected:
  int64_t draw_size() {
    return std::array{
        1, 2, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130}[draw(0, on_reference() ? 8 : 12)];
  }
  DType draw_float() {
    return std::array{float32, float32, bfloat16, float16, float64}[draw(0, 4)];
  }

  /// Small whole numbers, in a layout with NaN for padding, perhaps transposed or offset.
  Tensor draw_matrix(int64_t rows, int64_t columns, DType dtype) {
    const bool transposed = draw(0, 2) == 0;
    const int64_t skipped = draw(0, 2) == 0 ? draw(1, 20) : 0;
    const Shape shape =
        transposed ? Shape{columns, rows + skipped} : Shape{rows, columns + skipped};
    std::vector<float> values(shape.volume());
    for (float& value : values) value = static_cast<float>(draw(-2, 2));
    const Tensor stored =
        tensor(values, shape).to({dtype, draw_layout()}, NAN)[{Slice{}, Slice{skipped}}];
    return transposed ? t(stored) : stored;
  }

  /// `expected(row, column)` for each element of a matrix.
  template <class Expected>
  static void expect_near(const Tensor& result, const Expected& expected) {
    const std::vector<double> found = result.to_vector<double>();
    const double tolerance = itemsize(result.dtype()) == 2 ? 0x1p-8 : 1e-5;
    const int64_t width = result.shape()[-1];
    for (int64_t i = 0; i < result.numel(); ++i) {
      const double wanted = expected(i / width, i % width);
      ASSERT_NEAR(found[i], wanted, tolerance * (1 + std::abs(wanted)))
          << "at " << i << " of " << result;
    }
  }
};

/// A matrix's values, and sums along its rows.
class Values {
 public:
  explicit Values(const Tensor& matrix)
      : values_(matrix.to_vector<double>()), width_(matrix.shape()[1]) {}

  double operator()(int64_t row, int64_t column) const { return values_[row * width_ + column]; }
  template <class Term>
  std::vector<double> row_sums(const Term& term) const {
    std::vector<double> sums(values_.size() / width_);
    for (int64_t i = 0; i < std::ssize(values_); ++i) sums[i / width_] += term(values_[i]);
    return sums;
  }

 private:
  std::vector<double> values_;
  int64_t width_;
};

TEST_P(Compute, ElementwiseAndAlongRows) {
  for (int turn = 0; turn < 120; ++turn) {
    const int64_t rows = draw_size();
    const int64_t columns = draw_size();
    const Tensor x = draw_matrix(rows, columns, draw_float());
    const Tensor y = draw_matrix(1, columns, x.dtype());
    const Values a(x);
    const Values b(y);
    expect_near(where(x > y, x * y, exp(x)), [&](int64_t r, int64_t c) {
      return a(r, c) > b(0, c) ? a(r, c) * b(0, c) : std::exp(a(r, c));
    });

    const auto sums = a.row_sums([](double v) { return v; });
    const auto squares = a.row_sums([](double v) { return v * v; });
    const auto exps = a.row_sums([](double v) { return std::exp(v); });
    const auto standard = [&](int64_t r, int64_t c) {
      const double mean = sums[r] / static_cast<double>(columns);
      return (a(r, c) - mean) /
             std::sqrt(squares[r] / static_cast<double>(columns) - mean * mean + 0.01);
    };
    expect_near(sum(x, 1, true), [&](int64_t r, int64_t) { return sums[r]; });
    expect_near(sum(t(x).to(int8), 0), [&](int64_t, int64_t r) { return sums[r]; });
    expect_near(logsumexp(x, 1), [&](int64_t, int64_t r) { return std::log(exps[r]); });
    expect_near(cumsum(x, 1)[{Slice{}, -1}], [&](int64_t, int64_t r) { return sums[r]; });
    expect_near(cumsum(t(x), 0)[-1], [&](int64_t, int64_t r) { return sums[r]; });
    expect_near(t(softmax(t(x), 0)),
                [&](int64_t r, int64_t c) { return std::exp(a(r, c)) / exps[r]; });
    expect_near(log_softmax(x, 1),
                [&](int64_t r, int64_t c) { return a(r, c) - std::log(exps[r]); });
    expect_near(layer_norm(x, {columns}, y[0], y[0], 0.01),
                [&](int64_t r, int64_t c) { return (standard(r, c) + 1) * b(0, c); });
    expect_near(group_norm(unsqueeze(x, 0), rows, std::nullopt, std::nullopt, 0.01)[0], standard);
    const auto [largest, place] = max(x, 1, true);
    EXPECT_EQ(gather(x, 1, place).to_vector<double>(), largest.to_vector<double>());
    EXPECT_TRUE(all(x <= largest).item().as<bool>());
  }
}

TEST_P(Compute, MatmulAndAttention) {
  for (int turn = 0; turn < 100; ++turn) {
    const int64_t depth = draw_size();
    const Tensor x = draw_matrix(draw_size(), depth, draw_float());
    const Tensor y = draw_matrix(depth, draw_size(), x.dtype());
    const Values a(x);
    const Values b(y);
    const auto product = [&](int64_t r, int64_t c) {
      double total = 0;
      for (int64_t k = 0; k < depth; ++k) total += a(r, k) * b(k, c);
      return total;
    };
    expect_near(matmul(x, y), product);
    expect_near(linear(x, t(y), y[0], "relu"),
                [&](int64_t r, int64_t c) { return std::max(product(r, c) + b(0, c), 0.0); });
    // With queries of zero, causal attention gives the running mean of the values.
    const Tensor means = scaled_dot_product_attention(zeros_like(y), y, y, std::nullopt, 0, true);
    expect_near(means, [&](int64_t r, int64_t c) {
      double total = 0;
      for (int64_t k = 0; k <= r; ++k) total += b(k, c);
      return total / static_cast<double>(r + 1);
    });
  }
}

TEST_P(Compute, IndicesAndOperators) {
  const Tensor x = make<int>({1, 2, 3, 4, 5, 6}, {2, 3}, Layout::tile());
  const Tensor picks = tensor<int64_t>({2, 0, 2}, {3});
  EXPECT_THAT(values_of<int>(index_select(x, 1, picks)), ElementsAre(3, 1, 3, 6, 4, 6));
  EXPECT_THAT(values_of<int>(index(x, {picks % 2, -picks})), ElementsAre(2, 1, 2));
  EXPECT_THROW(index_put_(x, {picks}, 0), IndexError);
  index_put_(x, {x > 4}, 0);
  index_put_(x, {Index(0), picks}, 10, true);
  x[1] += 1;
  EXPECT_THAT(values_of<int>(100 - x), ElementsAre(89, 98, 77, 95, 99, 99));
}

INSTANTIATE_TEST_SUITE_P(, Compute, testing::ValuesIn(OnEveryBackend::names()));

}  // namespace
}  // namespace tilewise::test
