#include "backends/cpu/matmul/thin.hpp"

#include "backends/cpu/scratch.hpp"
#include "core/cast.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

/// Many matrices of a few elements, for which packing would cost more than the product.
template <class T, class Sum>
void multiply_tiny(const Product& product) {
  struct Term {
    int64_t a;
    int64_t b;
  };
  const Matrix dst(product.dst, 0);
  const Matrix a(product.a, 0);
  const Matrix b(product.b, 0);
  std::vector<int64_t> places;
  std::vector<Term> terms;
  for (int64_t row = 0; row < product.rows(); ++row) {
    for (int64_t column = 0; column < product.columns(); ++column) {
      places.push_back(dst.at(row, column) - dst.data);
      for (int64_t k = 0; k < product.depth(); ++k)
        terms.push_back({a.at(row, k) - a.data, b.at(k, column) - b.data});
    }
  }
  JointViews batches{product.dst.view, product.a.view, product.b.view};
  for (View& view : batches) view = {.axes = {view.axes.begin(), view.axes.end() - 2}};
  coalesce(batches);
  const std::array<int, 3> sizes{sizeof(T), sizeof(T), sizeof(T)};
  const ChunkGrid grid = grid_of(batches, sizes, 256);
  std::vector<Segments> kinds;
  kinds.reserve(grid.kinds());
  for (int kind = 0; kind < grid.kinds(); ++kind) {
    kinds.emplace_back(JointViews{grid.chunk(batches[0], kind), grid.chunk(batches[1], kind),
                                  grid.chunk(batches[2], kind)},
                       sizes, 1);
  }
  const int64_t depth = product.depth();
  parallel_for(
      grid.count(), product.batches() * std::ssize(terms) * 64, [&](int64_t begin, int64_t end) {
        ChunkGrid::Cursor at(grid, begin);
        for (int64_t chunk = begin; chunk < end; ++chunk, at.advance()) {
          for (const Segment& matrix : kinds[at.kind()].all) {
            std::byte* const to = product.dst.base() + at.offset(0) + matrix.at[0];
            const std::byte* const left = product.a.base() + at.offset(1) + matrix.at[1];
            const std::byte* const right = product.b.base() + at.offset(2) + matrix.at[2];
            for (const Term* term = terms.data(); const int64_t place : places) {
              Sum sum = 0;
              for (int64_t k = 0; k < depth; ++k, ++term)
                sum += cast<Sum>(load<T>(left + term->a)) * cast<Sum>(load<T>(right + term->b));
              store(to + place, cast<T>(sum));
            }
          }
        }
      });
}

bool has_two_runs(const Product& product) {
  const auto is_run = [](const Axis& axis) { return axis.is_plain() && axis.stride() == 1; };
  return is_narrow_float(product.b.dtype) && is_run(product.a.view.axes.back()) &&
         is_run(product.b.view.axes[product.b.view.rank() - 2]);
}

/// One long inner product, as the sum of the terms of parts that fit L1.
void multiply_vectors(const Product& product) {
  constexpr int64_t part = 4096;
  const DType wide = compute_type(product.dst.dtype);
  const DType exact = is_floating_point(wide) ? float64 : int64;
  const Program times{.inputs = 2, .code = {{Opcode::mul, wide, wide, {0, 1}}}};
  const auto as_vector = [](Operand operand, int dim) {
    const Axis along = operand.view.axes[operand.view.rank() + dim];
    for (const Axis& axis : operand.view.axes) operand.view.base += axis.offset(0);
    operand.view.base -= along.offset(0);
    operand.view.axes = {along};
    return operand;
  };
  const int64_t depth = product.depth();
  const int64_t parts = ceil_div(depth, part);
  const Storage sums(parts * 8);
  const auto inner_product =
      has_two_runs(product) ? matmul_kernels(product.b.dtype).inner_product : nullptr;
  parallel_for(parts, 2 * depth * itemsize(wide), [&](int64_t begin, int64_t end) {
    const Storage buffer(scratch<Product>(part * 8), part * 8, Access::exclusive, nullptr);
    for (int64_t i = begin; i < end; ++i) {
      std::array factors{as_vector(product.a, -1), as_vector(product.b, -2)};
      for (Operand& factor : factors)
        factor.view.slice(0, i * part, std::min(part, depth - i * part));
      if (inner_product != nullptr) {
        store<double>(sums.data() + 8 * i, inner_product(factors[0].base(), factors[1].base(),
                                                         factors[0].view.volume()));
        continue;
      }
      const Operand terms(buffer, wide, dense_view(factors[0].view.extents()));
      const Operand sum(sums, exact, {.base = i, .axes = {Axis{}}});
      cpu::map(terms, times, factors);
      cpu::reduce(&sum, nullptr, terms, {.dims = 1});
    }
  });
  const Operand result = as_vector(product.dst, -1);
  cpu::reduce(&result, nullptr, {sums, exact, dense_view(Ints{parts})}, {.dims = 1});
}

/// A small result of a great depth has too few blocks for the threads, so they share the depth.
void multiply_in_parts(const Product& product) {
  const int64_t depth = product.depth();
  const int64_t length = round_up(ceil_div(depth, std::min<int64_t>(depth / 2048, 32)), 32);
  const int64_t elements = product.dst.view.volume();
  const DType wide = compute_type(product.dst.dtype);
  const Storage storage(ceil_div(depth, length) * elements * itemsize(wide));
  Ints sizes = product.dst.view.extents();
  sizes.insert_at(0, ceil_div(depth, length));
  const Operand sums(storage, wide, dense_view(sizes));
  parallel_for(sizes[0], depth * (elements + 64), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Product part{sums, product.a, product.b};
      const int last = part.a.view.rank() - 1;
      part.dst.view.select(0, i);
      part.a.view.slice(last, i * length, std::min(length, depth - i * length));
      part.b.view.slice(last - 1, i * length, part.depth());
      cpu::matmul(part.dst, part.a, part.b, {});
    }
  });
  Operand total = product.dst;
  total.view.axes.insert_at(0, Axis{});
  cpu::reduce(&total, nullptr, sums, {.dims = 1});
}

/// A number times a vector, for each matrix.
void multiply_by_numbers(const Product& product) {
  const DType dtype = product.dst.dtype;
  std::array factors{product.a, product.b};
  for (Operand& factor : factors)
    factor.view = repeated_view(factor.view, product.dst.view.extents());
  cpu::map(product.dst, {.inputs = 2, .code = {{Opcode::mul, compute_type(dtype), dtype, {0, 1}}}},
           factors);
}

}  // namespace

bool run_if_thin(const Product& product, const primitives::Epilogue& epilogue) {
  const DType dtype = product.dst.dtype;
  const bool plain = epilogue.bias == nullptr && epilogue.activation.code.empty() &&
                     product.a.dtype == dtype && product.b.dtype == dtype;
  if (plain && product.dst.view.volume() == 1 &&
      product.depth() >= (is_narrow_float(dtype) && !has_two_runs(product) ? 1 << 17 : 256)) {
    multiply_vectors(product);
    return true;
  }
  if (plain && product.depth() == 1 && std::min(product.rows(), product.columns()) == 1) {
    multiply_by_numbers(product);
    return true;
  }
  if (plain && product.depth() >= 8192 && product.dst.view.volume() > 1 &&
      product.dst.view.volume() <= 128 * 128 && product.batches() < 8) {
    multiply_in_parts(product);
    return true;
  }
  if (!plain || product.batches() < 16 ||
      product.rows() * product.columns() > 512 / product.depth())
    return false;
  visit_dtype(dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      multiply_tiny<std::make_unsigned_t<T>, std::uint64_t>(product);
    } else {
      multiply_tiny<T, std::conditional_t<std::is_same_v<T, double>, double, float>>(product);
    }
  });
  return true;
}

}  // namespace tilewise::cpu
