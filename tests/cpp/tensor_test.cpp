#include "oracle.hpp"

#include <gmock/gmock.h>

#include <limits>

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

static_assert(!std::is_constructible_v<Shape, PaddedShape>);

TEST(Tensor, KeepsItsLogicalShapeInTiles) {
  const Tensor a = randn({3, 30, 30}).to(Layout::tile()).to(Device::cpu());
  EXPECT_EQ(a.shape()[-1], 30);
  EXPECT_EQ(a.padded_shape(), PaddedShape({3, 32, 32}));
  EXPECT_EQ(chunk(permute(a, {2, 0, 1}), 4, 0).back().shape(), Shape({6, 3, 30}));
  EXPECT_THROW(a.shape()[3], IndexError);
}

TEST(Tensor, BorrowsMemoryWithAnyStrides) {
  std::array<int, 6> memory{0, 1, 2, 3, 4, 5};
  const Tensor x = borrow(&memory[2], {3, 2}, {-1, 3}, int32);
  EXPECT_THAT(x.to_vector<int>(), ElementsAre(2, 5, 1, 4, 0, 3));
  x[0] = 6;
  x[{0, ellipsis}] = full({2}, 7);
  EXPECT_THAT(memory, ElementsAre(0, 1, 7, 3, 4, 7));
  EXPECT_THROW(borrow(memory.data(), {6}, {1}, int32, Access::read_only).fill_(0), ValueError);
}

TEST(Tensor, BytesRoundTrip) {
  const Tensor x = tensor<bool>({true, false, true}, {3}).to({int8, Layout::tile(1, 16)}, 9);
  std::vector<std::byte> bytes = x.to_bytes();
  EXPECT_EQ(bytes.size(), 16U);
  EXPECT_EQ(bytes.back(), std::byte{9});
  EXPECT_THAT(from_bytes(bytes, {3}, int8, x.layout()).to_vector<bool>(),
              ElementsAre(true, false, true));
}

TEST(Tensor, NonzeroPadValuesAreInMemory) {
  const Tensor x = ones({2, 2}).to(Layout::tile(), 5);
  EXPECT_EQ(static_cast<const float*>(x.data())[1023], 5);
}

TEST(Tensor, RefusesAViewOutsideItsStorage) {
  for (const int64_t stride : {int64_t{1}, int64_t{-1}, int64_t{1} << 62}) {
    const View view{.base = 0, .axes = {Axis::plain(5, stride)}};
    EXPECT_THROW(Tensor(std::make_shared<Storage>(16), float32, Layout::row_major(), view),
                 ValueError);
  }
}

TEST(Tensor, ErrorsAreTypedAndNameTheCause) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  const Tensor x = zeros({1, 256, 2}, Layout::tile());
  EXPECT_THAT([&] { split(x, {2, 2}, -1); }, ThrowsMessage<ValueError>(HasSubstr("add up to 4")));
  EXPECT_THROW(transpose(x, 0, -most - 1), IndexError);
  EXPECT_THROW(narrow(x, 1, most, most), IndexError);
  EXPECT_THROW(pad(x, {most, most}), ValueError);
  EXPECT_THROW(empty({most, most}), ValueError);
  EXPECT_THROW(empty({int64_t{1} << 50}), MemoryError);
  EXPECT_THROW(randn({2}, int32), TypeError);
  EXPECT_EQ((x[{0, Slice{most, -most - 1, -most - 1}}]).shape(), Shape({1, 2}));
  EXPECT_EQ(roll(x, {most, -most - 1}, Ints{1, 1}).shape(), x.shape());
}

TEST(Tensor, Prints) {
  EXPECT_EQ(to_string(arange(3)), "Tensor([0, 1, 2], shape=[3], dtype=int64, layout=ROW_MAJOR)");
}

}  // namespace
}  // namespace tilewise::test
