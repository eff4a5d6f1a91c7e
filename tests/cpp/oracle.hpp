#pragma once

// TT-NN's layouts by their formula, so that tests never check Tilewise against itself.

#include <tilewise/tilewise.hpp>

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace tilewise::test {

/// Runs a test on each backend, and on the cpu backend with each instruction set.
class OnEveryBackend : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> names() {
    std::vector<std::string> all = instruction_sets();
    all.emplace_back("reference");
    return all;
  }

 protected:
  static bool on_reference() { return GetParam() == "reference"; }
  void SetUp() override {
    if (!on_reference()) set_instruction_set(GetParam());
  }
  void TearDown() override { set_instruction_set(instruction_sets().front()); }

  int64_t draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }
  Layout draw_layout() {
    const int64_t kind = draw(0, 5);
    if (kind < 4) return kind < 2 ? Layout::row_major() : Layout::tile();
    return Layout::tile(32 >> draw(0, kind == 4 ? 5 : 1), 16 << draw(0, 1), kind == 5);
  }

 private:
  BackendScope scope_{on_reference() ? "reference" : "cpu"};
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
};

/// Where the element with this row-major index is stored.
inline int64_t position(const Shape& shape, Layout layout, int64_t index) {
  if (!layout.is_tiled()) return index;
  const int64_t columns = shape.rank() > 0 ? shape[-1] : 1;
  const int64_t rows = shape.rank() > 1 ? shape[-2] : 1;
  const int64_t th = layout.tile_height();
  const int64_t tw = layout.tile_width();
  const int64_t w = index % columns;
  const int64_t h = index / columns % rows;
  const int64_t batch = index / columns / rows;
  const int64_t tile =
      (batch * ((rows + th - 1) / th) + h / th) * ((columns + tw - 1) / tw) + w / tw;
  const int64_t r = h % th;
  const int64_t c = w % tw;
  const int64_t fh = std::min<int64_t>(th, 16);
  return tile * th * tw + (layout.is_transposed()
                               ? (c / 16 * (th / 16) + r / 16) * 256 + c % 16 * 16 + r % 16
                               : (r / fh * (tw / 16) + c / 16) * fh * 16 + r % fh * 16 + c % 16);
}

/// A tensor of these values whose padding is all ones, which is NaN in a float.
template <class T>
Tensor make(const std::vector<T>& values, const Shape& shape, Layout layout) {
  const Tensor result = empty(shape, {dtype_of<T>(), layout});
  std::memset(result.data(), 0xFF, result.nbytes());
  for (int64_t i = 0; i < shape.volume(); ++i) {
    static_cast<T*>(result.data())[position(shape, layout, i)] = values[i];
  }
  return result;
}

/// The logical values, read from the bytes of the layout.
template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const std::vector<std::byte> bytes = tensor.to_bytes();
  std::vector<T> values(tensor.numel());
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    std::memcpy(&values[i], &bytes[position(tensor.shape(), tensor.layout(), i) * sizeof(T)],
                sizeof(T));
  }
  return values;
}

}  // namespace tilewise::test
