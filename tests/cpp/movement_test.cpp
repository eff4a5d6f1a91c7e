#include "oracle.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <thread>

namespace tilewise::test {
namespace {

using testing::ElementsAre;

/// A strided view of a row-major array, kept beside a tensor that takes the same steps.
struct Model {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  explicit Model(const Shape& shape) : sizes(shape.begin(), shape.end()), strides(sizes.size()) {
    std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                        std::multiplies());
  }

  std::vector<int64_t> offsets() const {
    std::vector<int64_t> all{offset};
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      std::vector<int64_t> longer;
      for (const int64_t outer : all) {
        for (int64_t i = 0; i < sizes[dim]; ++i) longer.push_back(outer + i * strides[dim]);
      }
      all = std::move(longer);
    }
    return all;
  }
};

class Movement : public OnEveryBackend {
 protected:
  Shape draw_shape() {
    Ints sizes;
    int64_t room = draw(0, 9) == 0 && !on_reference() ? 200'000 : 6000;
    for (int64_t rank = draw(0, 5); rank > 0; --rank) {
      sizes.insert_at(0, std::clamp<int64_t>(draw(1, std::array{5, 40, 300}[draw(0, 2)]), 1,
                                             std::max<int64_t>(room, 1)));
      room /= sizes.size() <= 2 ? std::max<int64_t>(sizes[0], 6) : sizes[0];
    }
    return sizes;
  }

  void take_random_view(Tensor& tensor, Model& model) {
    if (tensor.ndim() == 0) return;
    const int64_t a = draw(0, tensor.ndim() - 1);
    const int64_t b = draw(0, tensor.ndim() - 1);
    tensor = transpose(tensor, a, b);
    std::swap(model.sizes[a], model.sizes[b]);
    std::swap(model.strides[a], model.strides[b]);

    const int64_t step = std::array{1, 1, 1, -1, 2, 3, 4, -17}[draw(0, 7)];
    const int64_t skipped = draw(0, model.sizes[a] / 3);
    const int64_t start = step > 0 ? skipped : model.sizes[a] - 1 - skipped;
    std::vector<Index> key(a, Slice{});
    key.emplace_back(Slice{.start = start, .step = step});
    tensor = tensor[key];
    model.offset += start * model.strides[a];
    model.sizes[a] = (model.sizes[a] - skipped - 1) / std::abs(step) + 1;
    model.strides[a] *= step;
  }

  template <class T, class Other>
  void check_random_chains() {
    for (int turn = 0; turn < 150; ++turn) {
      const Shape shape = draw_shape();
      std::vector<T> values(shape.volume());
      for (T& value : values) value = static_cast<T>(draw(0, 250));
      const Tensor base = make(values, shape, draw_layout());
      Tensor viewed = base;
      Model model(shape);
      for (int64_t steps = draw(1, 3); steps > 0; --steps) take_random_view(viewed, model);
      SCOPED_TRACE(testing::Message() << shape << " " << base.layout() << " as " << viewed.shape());

      std::vector<T> expected;
      for (const int64_t offset : model.offsets()) expected.push_back(values[offset]);
      ASSERT_EQ(values_of<T>(viewed.to(draw_layout()).clone()), expected);
      ASSERT_EQ(values_of<Other>(viewed.to({dtype_of<Other>(), draw_layout()})),
                std::vector<Other>(expected.begin(), expected.end()));
      ASSERT_EQ(flatten(viewed).to_vector<T>(), expected);

      for (T& value : expected) ++value;
      viewed.copy_(make(expected, viewed.shape(), draw_layout()));
      for (const int64_t offset : model.offsets()) ++values[offset];
      ASSERT_EQ(values_of<T>(base), values);
    }
  }
};

TEST_P(Movement, RandomChainsOfViewsOfEachWidth) {
  check_random_chains<std::uint8_t, float>();
  check_random_chains<std::int16_t, std::int64_t>();
  check_random_chains<float, std::uint8_t>();
  check_random_chains<double, std::int32_t>();
}

TEST_P(Movement, NarrowMatricesAreNotReadOrWrittenPastTheirEnds) {
  for (const DType dtype : {uint8, int16, int32}) {
    for (int64_t width = 2; width < 9; ++width) {
      const Tensor whole = repeat(arange(width, dtype), {257, 1});
      for (int64_t cut = 1; cut < width; ++cut) {
        Tensors pieces = split(whole, {cut, width - cut}, 1);
        for (Tensor& piece : pieces) piece = piece.contiguous();
        ASSERT_EQ(cat(pieces, 1).to_vector<int>(), whole.to_vector<int>());
      }
    }
  }
}

TEST_P(Movement, TransposeThatStreams) {
  const int64_t rows = on_reference() ? 41 : 2101;
  const int64_t columns = 2053;
  const Tensor x = reshape(arange(rows * columns, int32), {rows, columns});
  for (const Layout layout : {Layout::row_major(), Layout::tile()}) {
    const std::vector<int> moved = t(x.to(layout)).contiguous().to_vector<int>();
    int64_t wrong = 0;
    for (int64_t i = 0; i < rows * columns; ++i)
      wrong += moved[i] == i % rows * columns + i / rows ? 0 : 1;
    EXPECT_EQ(wrong, 0);
  }
}

TEST_P(Movement, CompositeOps) {
  const Tensor x = make<int>({1, 2, 3, 4, 5, 6}, {2, 3}, Layout::tile());
  EXPECT_THAT(values_of<int>(flip(x, {1})), ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_THAT(values_of<int>(roll(x, {1})), ElementsAre(6, 1, 2, 3, 4, 5));
  EXPECT_THAT(values_of<int>(roll(x, {-1}, {1})), ElementsAre(2, 3, 1, 5, 6, 4));
  EXPECT_THAT(values_of<int>(pad(x, {1, -1}, "constant", 9)), ElementsAre(9, 1, 2, 9, 4, 5));
  EXPECT_THAT(values_of<int>(pad(x[0], {2, 1}, "reflect")), ElementsAre(3, 2, 1, 2, 3, 2));
  EXPECT_THAT(values_of<int>(repeat_interleave(x[1], 2)), ElementsAre(4, 4, 5, 5, 6, 6));
  EXPECT_THAT(values_of<int>(stack({x[0], x[1]}, -1)), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(values_of<int>(x[{ellipsis, newaxis, -1}]), ElementsAre(3, 6));
  EXPECT_EQ((repeat(x, {2, 1, 13})[{1, 1, 38}]).item().as<int>(), 6);
  EXPECT_EQ(cat({narrow(x, 0, 2, 0), narrow(x, 0, 0, 0)}).shape(), Shape({0, 3}));
}

TEST_P(Movement, CallsFromSeveralThreads) {
  const Tensor x = randn({600, 500});
  const std::vector<float> expected = t(x).to_vector<float>();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_EQ(t(x.to(Layout::tile())).to_vector<float>(), expected); });
  }
}

INSTANTIATE_TEST_SUITE_P(, Movement, testing::ValuesIn(OnEveryBackend::names()));

}  // namespace
}  // namespace tilewise::test
