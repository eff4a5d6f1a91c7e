// Mostly for the sanitizers: small and ragged tiles, where a vector could pass the end of a buffer.

#include "oracle.hpp"

#include <gmock/gmock.h>

namespace tilewise::test {
namespace {

class BlockFloats : public OnEveryBackend {
 protected:
  /// Whole numbers up to 7, which both block floats hold exactly.
  std::vector<float> draw_values(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(draw(-7, 7));
    return values;
  }
  Layout draw_tile() {
    const Layout layout = draw_layout();
    return layout.is_tiled() ? layout : Layout::tile(1, 16);
  }
  static Tensor matrix(const std::vector<float>& values, int64_t rows, int64_t columns) {
    return from_values(values.data(), values.size(), float32, {rows, columns});
  }
};

TEST_P(BlockFloats, PackAsTtnnDoes) {
  const Tensor x = matrix({1.999F, -1, 1.5F / 64, 2.5F / 64, -0.001F}, 1, 5);
  const std::vector<std::byte> bytes = x.to(bfloat8_b).to_bytes();
  std::vector<std::byte> expected(1088);
  expected[0] = std::byte{127};
  for (int i = 64; const int code : {127, 192, 2, 2}) expected[i++] = static_cast<std::byte>(code);
  EXPECT_EQ(bytes, expected);
  EXPECT_THAT(x.to(bfloat4_b).to_vector<float>(), testing::ElementsAre(1.75, -1, 0, 0, 0));
}

TEST_P(BlockFloats, AreReadWrittenAndMultipliedInAnyTile) {
  for (int round = 0; round < 40; ++round) {
    const int64_t depth = draw(1, 70);
    const int64_t columns = draw(1, 70);
    std::vector<float> values = draw_values(depth * columns);
    const Tensor plain = matrix(values, depth, columns);
    const Tensor packed = plain.to(round % 3 == 0 ? bfloat16 : float32)
                              .to({round % 2 == 0 ? bfloat8_b : bfloat4_b, draw_tile()}, 100);
    ASSERT_EQ(packed.to_vector<float>(), values);
    ASSERT_EQ(packed.to_bytes().size(), packed.nbytes());

    const int64_t start = draw(0, 1) * draw(0, columns - 1);
    const Tensor part = narrow(packed, 1, start, columns - start);
    const Tensor expected = narrow(plain, 1, start, columns - start);
    for (const int64_t rows : {1, 8, 11}) {
      const Tensor a = matrix(draw_values(rows * depth), rows, depth);
      const Tensor sums = matmul(a, expected);
      ASSERT_EQ(matmul(a, part).to_vector<float>(), sums.to_vector<float>());
      ASSERT_EQ(linear(sums, part).to_vector<float>(), linear(sums, expected).to_vector<float>());
    }

    part.fill_(3);
    for (int64_t i = 0; i < depth * columns; ++i) values[i] = i % columns < start ? values[i] : 3;
    ASSERT_EQ(packed.to_vector<float>(), values);
  }
}

TEST_P(BlockFloats, SurviveAFile) {
  const auto path = std::filesystem::path(testing::TempDir()) / (GetParam() + ".tensorbin");
  const std::vector<float> values = draw_values(int64_t{5} * 33);
  save_tensorbin(path, matrix(values, 5, 33).to({bfloat4_b, Layout::tile(2, 16)}));
  EXPECT_EQ(load_tensorbin(path).to_vector<float>(), values);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THAT([&] { load_tensorbin(path); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("cut short")));
  std::filesystem::remove(path);
}

INSTANTIATE_TEST_SUITE_P(, BlockFloats, testing::ValuesIn(OnEveryBackend::names()));

}  // namespace
}  // namespace tilewise::test
