// Plain loops for each primitive, one element at a time. They are what other backends must match.

#include "backends/indexed.hpp"
#include "backends/reducers.hpp"
#include "backends/reference/element.hpp"
#include "backends/reference/walk.hpp"
#include "backends/series.hpp"
#include "dispatch/builtin.hpp"
#include "layout/block_float.hpp"

namespace tilewise {
namespace reference {
namespace {

using primitives::Indexed;
using primitives::Operand;
using primitives::Transfer;

Number read(const Operand& operand, const Ints& index) {
  if (!is_block_float(operand.dtype)) return {address(operand, index), operand.dtype};
  return Number::of(BlockCodec(operand.dtype, *operand.storage)
                        .read(address(operand, index) - operand.storage->data()));
}

void write(const Operand& operand, const Ints& index, const Number& number) {
  number.write(address(operand, index), operand.dtype);
}

bool copy(std::span<const Transfer> transfers) {
  for (const Transfer& transfer : transfers) {
    if (is_block_float(transfer.src.dtype)) {
      for_each_index(transfer.dst.view.extents(), [&](const Ints& index) {
        write(transfer.dst, index, read(transfer.src, index));
      });
      continue;
    }
    const ElementCast move = element_cast(transfer.dst.dtype, transfer.src.dtype);
    for_each_index(transfer.dst.view.extents(), [&](const Ints& index) {
      move(address(transfer.dst, index), address(transfer.src, index));
    });
  }
  return true;
}

bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  for_each_index(dst.view.extents(), [&](const Ints& index) {
    SmallVector<Number, Program::most_inputs> numbers;
    for (const Operand& input : inputs) numbers.push_back(read(input, index));
    write(dst, index, evaluate(program, numbers));
  });
  return true;
}

bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  Ints kept = src.view.extents();
  Ints reduced(kept.size(), 1);
  for (std::size_t dim = 0; dim < kept.size(); ++dim) {
    if ((reduction.dims >> dim & 1) != 0) std::swap(kept[dim], reduced[dim]);
  }
  const DType accumulator = accumulator_type(reduced_type(reduction, src.dtype));
  visit_reducer(reduction.kind, accumulator, [&]<class R>() {
    for_each_index(kept, [&](const Ints& row) {
      auto a = R::no_first();
      auto b = R::no_second();
      int64_t count = 0;
      for_each_index(reduced, [&](Ints index) {
        for (std::size_t dim = 0; dim < index.size(); ++dim) index[dim] += row[dim];
        const Number element = read(src, index);
        R::add(a, b, count, evaluate(reduction.prologue, {&element, 1}).as<typename R::First>(),
               count);
        ++count;
      });
      R::finish(a, b, reduction.divisor);
      if (first != nullptr) write(*first, row, Number::of(a));
      if (second != nullptr) write(*second, row, Number::of(b));
    });
  });
  return true;
}

/// Calls `job.operator()<T>()` with the type that sums of `dtype` are kept in. Unsigned sums wrap.
template <class Job>
void with_sum_type(DType dtype, const Job& job) {
  if (is_floating_point(dtype)) {
    job.template operator()<double>();
  } else {
    job.template operator()<std::uint64_t>();
  }
}

bool scan(const Operand& dst, const Operand& src, int dim) {
  Ints rows = src.view.extents();
  const int64_t length = std::exchange(rows[dim], 1);
  with_sum_type(dst.dtype, [&]<class T>() {
    for_each_index(rows, [&](Ints index) {
      for (T sum = 0; index[dim] < length; ++index[dim]) {
        write(dst, index, Number::of(sum += read(src, index).as<T>()));
      }
    });
  });
  return true;
}

std::byte* chosen_address(const Indexed& indexed, const Ints& index) {
  const int64_t offset = indexed_offset(indexed.axis, read(indexed.index, index).as<int64_t>());
  return address(indexed.operand, index) + offset * itemsize(indexed.operand.dtype);
}

bool gather(const Operand& dst, const Indexed& src) {
  for_each_index(dst.view.extents(), [&](const Ints& index) {
    write(dst, index, {chosen_address(src, index), dst.dtype});
  });
  return true;
}

bool scatter(const Indexed& dst, const Operand& src, bool accumulates) {
  for_each_index(src.view.extents(), [&](const Ints& index) {
    std::byte* const to = chosen_address(dst, index);
    if (accumulates) {
      visit_dtype(src.dtype, [&]<class T>() { accumulate<T>(to, address(src, index)); });
    } else {
      read(src, index).write(to, src.dtype);
    }
  });
  return true;
}

bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue) {
  const std::size_t column = dst.view.rank() - 1;
  with_sum_type(dst.dtype, [&]<class T>() {
    for_each_index(dst.view.extents(), [&](const Ints& index) {
      T sum = epilogue.bias != nullptr ? read(*epilogue.bias, {index[column]}).as<T>() : 0;
      Ints left = index;
      Ints right = index;
      for (int64_t k = 0; k < a.view.axes[column].extent; ++k) {
        left[column] = right[column - 1] = k;
        sum += read(a, left).as<T>() * read(b, right).as<T>();
      }
      const Number result = Number::of(sum);
      write(dst, index, evaluate(epilogue.activation, {&result, 1}));
    });
  });
  epilogue.then.run(dst);
  return true;
}

bool generate(const Operand& dst, const primitives::Series& series, int64_t first) {
  for_each_index(dst.view.extents(), [&](const Ints& index) {
    series::write(address(dst, index), dst.dtype, series, first + index[0], 1);
  });
  return true;
}

}  // namespace
}  // namespace reference

Backend make_reference_backend() {
  Backend backend("reference", nullptr);
  backend.override_op("copy", reference::copy);
  backend.override_op("map", reference::map);
  backend.override_op("reduce", reference::reduce);
  backend.override_op("scan", reference::scan);
  backend.override_op("gather", reference::gather);
  backend.override_op("scatter", reference::scatter);
  backend.override_op("matmul", reference::matmul);
  backend.override_op("generate", reference::generate);
  return backend;
}

}  // namespace tilewise
