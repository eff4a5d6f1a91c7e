#pragma once

#include "step.hpp"

namespace tilewise::fuzz {

/// The choices that make a program, taken from the fuzzer's bytes.
class Draw {
 public:
  Draw(std::span<const std::uint8_t> bytes, bool is_linear, const Run& run)
      : bytes_(bytes), is_linear_(is_linear), run_(run) {}

  bool is_done() const { return bytes_.empty() || results_.size() >= 48; }

  /// From `low` to `high`, or `low` if there is none between them.
  int64_t number(int64_t low, int64_t high);
  bool one_in(int64_t count) { return number(1, count) == count; }
  template <class T>
  T among(std::initializer_list<T> items) {
    return items.begin()[number(0, std::ssize(items) - 1)];
  }
  /// Mostly near the edge of a face or a tile, and at most `most` unless that is 0.
  int64_t size(int64_t most = 100);
  Ints shape();
  DType dtype();
  Layout layout(DType dtype);
  Ints permutation(int rank);
  int64_t dim(const Tensor& tensor) { return number(-tensor.ndim(), tensor.ndim() - 1); }
  Ints dims(const Tensor& tensor);

  /// The numbers of tensors: a recent one, a new one, either, and a new one of positions.
  int recent();
  int fresh(const Ints& shape, DType dtype);
  int shaped(const Ints& shape, DType dtype);
  int positions(const Ints& shape, int64_t below);
  /// One that broadcasts to `like`, mostly of its dtype.
  int operand_for(const Tensor& like);

  Tensor operator[](int number) const { return *results_[number]; }
  /// Runs a step, and returns its number.
  int add(const Step& step);

 private:
  int add_new(const Ints& shape, DType dtype, std::function<Tensor()> values);

  std::span<const std::uint8_t> bytes_;
  bool is_linear_;
  const Run& run_;
  OptionalTensors results_;
};

}  // namespace tilewise::fuzz
