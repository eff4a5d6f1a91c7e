#include "backends/cuda/rows.cuh"
#include "backends/cuda/totals.cuh"

namespace tilewise::cuda {
namespace {

/// `position` has no memory. Its offsets number the cells, so that they can be taken in any order.
enum : std::uint8_t { source, first_output, second_output, position };

template <class R>
struct Reduce {
  using Total = Reduced<R>;
  static constexpr int operands = 4;
  static constexpr bool folds = true;
  static constexpr bool writes = false;

  __device__ void add(Total& total, const Cells<operands>& cells) const {
    const auto values = read<typename R::First>(cells[source]);
    const Span places = cells[position];
#pragma unroll
    for (int i = 0; i < lane_count; ++i) {
      if (i >= places.count) break;
      R::add(total.first, total.second, total.count++, values[i],
             places.offset + i * places.stride);
    }
  }

  __device__ void finish(Total total, const Row<operands>& row, bool is_first) const {
    if (!is_first) return;
    R::finish(total.first, total.second, divisor);
    write_one(row[first_output], total.first);
    write_one(row[second_output], total.second);
  }

  double divisor;
};

/// A dense view with the reduced dims last, where they are one run.
View reduced_last(const Ints& extents, std::uint64_t dims) {
  View view = dense_view(extents);
  int64_t stride = 1;
  for (const unsigned reduced : {1U, 0U}) {
    for (int dim = view.rank() - 1; dim >= 0; --dim) {
      if ((dims >> dim & 1) != reduced) continue;
      view.axes[dim] = Axis::plain(extents[dim], stride);
      stride *= extents[dim];
    }
  }
  return view;
}

bool reduce_in_place(const Operand* first, const Operand* second, const Operand& src,
                     const Reduction& reduction) {
  const Ints extents = src.view.extents();
  const auto repeated = [&](const Operand* output) {
    return output != nullptr ? std::optional(spread(*output, extents)) : std::nullopt;
  };
  const std::optional<Operand> outputs[]{repeated(first), repeated(second)};
  Ints reduced = extents;
  for (int dim = 0; dim < src.view.rank(); ++dim) {
    if ((reduction.dims >> dim & 1) == 0) reduced[dim] = 1;
  }
  const Operand positions = spread({*src.storage, src.dtype, dense_view(reduced)}, extents);
  return visit_reducer(reduction.kind, accumulator_type(src.dtype), [&]<class R>() {
    return for_rows(
        Reduce<R>{reduction.divisor},
        {&src, or_null(outputs[0]), or_null(outputs[1]), R::indexes ? &positions : nullptr},
        reduction.dims);
  });
}

}  // namespace

bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  if (reduction.prologue.code.empty() && reduce_in_place(first, second, src, reduction))
    return true;
  const Scratch buffer(src.view.extents(), reduced_type(reduction, src.dtype), src.device());
  Operand gathered = *buffer;
  if (!reduction.prologue.code.empty()) {
    cuda::map(gathered, reduction.prologue, {&src, 1});
    return cuda::reduce(first, second, gathered,
                        {reduction.kind, reduction.dims, reduction.divisor});
  }
  gathered.view = reduced_last(src.view.extents(), reduction.dims);
  copy_one(gathered, src);
  return reduce_in_place(first, second, gathered, reduction);
}

}  // namespace tilewise::cuda
