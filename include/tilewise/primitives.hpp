#pragma once

// The ops that have no default. Every other op is made of these, and a backend that implements
// them runs everything. They check nothing; call the ops in ops/ instead. A backend
// gets only operands that are on its own device.

#include <tilewise/program.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::primitives {

/// Elements of a storage. Unlike a tensor, it owns nothing and may have any rank.
struct Operand {
  Operand(const Storage& storage, DType dtype, const View& view)
      : storage(&storage), dtype(dtype), view(view) {
    storage.settle();
  }
  Operand(const Tensor& tensor, const View& view)
      : Operand(*tensor.storage(), tensor.dtype(), view) {}
  Operand(const Tensor& tensor) : Operand(tensor, tensor.view()) {}

  /// The address that the axes' offsets are added to.
  std::byte* base() const { return storage->data() + view.base * itemsize(dtype); }
  Device device() const { return storage->device(); }

  const Storage* storage;
  DType dtype;
  View view;
  /// Whether the rest of the storage is padding, which `map` may fill with anything.
  bool may_write_padding = false;
};

struct Transfer {
  Operand dst;
  Operand src;
};

/// Copies each source to its destination, which has the same extents, casting where the dtypes
/// differ. No element is written twice, or both read and written. A source may be block floats, as
/// may `b` of `matmul`; no other operand is. The two sides may be on different devices.
void copy(std::span<const Transfer> transfers);

/// Runs `program` on each element of `inputs`, which have the extents of `dst`. An input either
/// shares no element with `dst`, or is exactly `dst`.
void map(const Operand& dst, const Program& program, std::span<const Operand> inputs);

/// Floats are accumulated in blocks, in float32 or wider, and integers in 64 bits. NaN wins any
/// comparison, and the first of equal values wins.
struct Reduction {
  enum class Kind : std::uint8_t {
    sum,      ///< first: the sum / `divisor`
    product,  ///< first
    max,      ///< first
    min,      ///< first
    argmax,   ///< first: the value; second: its index, row-major over the reduced dims
    argmin,   ///< as argmax
    moments,  ///< first: the mean; second: the sum of squares about it / `divisor`
    exp_sum,  ///< first: the maximum; second: the sum of exp(x - first), if first is finite
  };

  Kind kind = Kind::sum;
  std::uint64_t dims = 0;  ///< A bit for each reduced dim.
  double divisor = 1;
  Program prologue;  ///< If it has code, that is applied to each element first.
};

/// The outputs have the extents of `src`, with 1 for the reduced dims. Either may be null.
void reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction);

/// The running sum along `dim`, in float64 or int64. `dst` is a new tensor, or is exactly `src`.
void scan(const Operand& dst, const Operand& src, int dim);

/// An operand with one more axis, on which each element has an index of its own.
struct Indexed {
  Operand operand;
  Axis axis;
  Operand index;  ///< int32 or int64, from `-axis.extent` to below `axis.extent`
};

/// All operands have the same extents, and `dst` and `src` the same dtype.
void gather(const Operand& dst, const Indexed& src);
/// Elements are written or added in row-major order, so the last write to a place wins.
void scatter(const Indexed& dst, const Operand& src, bool accumulate);

/// Elementwise work on an op's result, in place, which a backend does while each part is in cache.
struct Continuation {
  /// Null for none. Its first input is the result, and the others have the result's extents.
  const Program* program = nullptr;
  std::span<const Operand> inputs;

  explicit operator bool() const { return program != nullptr; }
  /// Does the work as a pass of its own.
  void run(const Operand& result) const;
};

struct Epilogue {
  const Operand* bias = nullptr;  ///< One axis, with an element for each column.
  Program activation;             ///< If it has code, that is applied after the bias.
  Continuation then;              ///< After the result is rounded.
};

/// `dst` [..., m, n] = `a` [..., m, k] times `b` [..., k, n], with equal leading extents. Floats
/// are accumulated in float32 or wider.
void matmul(const Operand& dst, const Operand& a, const Operand& b, const Epilogue& epilogue);

/// An endless series of numbers, each a function of its index alone.
struct Series {
  enum class Kind : std::uint8_t { linear, uniform, normal, dropout };

  Kind kind = Kind::linear;
  Scalar start = 0;          ///< linear: the number at index 0
  Scalar step = 0;           ///< linear
  std::uint64_t seed = 0;    ///< uniform and normal
  std::uint64_t stream = 0;  ///< uniform and normal: differs between calls with one seed
  int precision = 0;         ///< uniform: numbers are multiples of 2^-precision
  double rate = 0;           ///< dropout: the share of zeros; the other numbers are 1
};

/// Writes the series from index `first` on to `dst`, which is one dense axis of float32, float64
/// or, for a linear series, int64.
void generate(const Operand& dst, const Series& series, int64_t first);

}  // namespace tilewise::primitives
