// The matmul primitive. Each element's terms are added in an order that the shapes alone decide, so
// threads may share the rows and columns in any way.

#include <tilewise/runtime.hpp>

#include "backends/cpu/dense.hpp"
#include "backends/cpu/matmul/thin.hpp"
#include "backends/cpu/matmul/worker.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {

namespace {

/// `dst` has the shape of the epilogue's inputs, which `product.dst` loses when its batch is
/// folded.
void multiply_in_blocks(Product product, const primitives::Epilogue& epilogue, const Operand& dst) {
  constexpr int64_t block_rows = 2112;
  const Operand b = product.b;
  // The continuation's inputs are folded and turned as the result is, if they can be.
  std::vector<Operand> terms;
  for (const Operand& term : epilogue.then.inputs) {
    const std::optional<View> view = reshape_view(term.view, product.dst.view.extents(), true);
    if (view) terms.emplace_back(*term.storage, term.dtype, *view);
  }
  const bool continues = terms.size() == epilogue.then.inputs.size();
  // A few columns would leave most lanes empty, but make a few rows of the transposed product.
  bool transposed = false;
  if (product.columns() <= 8 && product.rows() > product.columns() && !is_block_float(b.dtype)) {
    Product turned = product;
    turned.transpose();
    transposed = turned.method() != Method::packed;
    if (transposed) product = std::move(turned);
  }
  for (Operand& term : terms) {
    if (transposed) std::swap(term.view.axes.back(), term.view.axes[term.view.rank() - 2]);
  }
  const Method method = product.method();
  const DType sum_type = Multiplier::sum_type(b.dtype);
  const Dense bias = epilogue.bias != nullptr ? Dense(*epilogue.bias, sum_type) : Dense();
  const Finish finish{bias.data(),
                      transposed,
                      epilogue.activation,
                      {continues ? epilogue.then.program : nullptr, terms}};

  const int64_t rows = product.rows();
  const int64_t columns = product.columns();
  const int64_t batches = product.batches();
  const int64_t threads = get_num_threads();
  const int64_t strip = matmul_kernels(b.dtype).strip();
  const auto even_blocks = [](int64_t extent, int64_t blocks, int64_t unit) {
    return round_up(ceil_div(extent, blocks), unit);
  };
  int64_t column_blocks = ceil_div(columns, method == Method::packed ? block_columns : 8192 / rows);
  int64_t row_blocks = ceil_div(rows, block_rows);
  // Matrices that share `b`, but could not be folded, still share its packing.
  const bool shares = method == Method::packed &&
                      std::all_of(product.b.view.axes.begin(), product.b.view.axes.end() - 2,
                                  [](const Axis& axis) { return lowest_stride(axis) == 0; });
  int64_t groups = shares ? ceil_div(batches, std::max<int64_t>(1, block_rows / rows)) : batches;
  // Threads get equally many blocks. Cutting the columns repeats no packing of `b`. But where that
  // is small, rows are cut, as the ops before and after cut them, and so stay in one core's cache.
  const int64_t all_rows = batches / groups * rows;
  const bool by_rows =
      method == Method::packed &&
      (columns < threads * 2 * strip ||
       (all_rows >= 128 * threads && 2 * all_rows > std::min(columns, product.depth()) * 3));
  const int64_t tasks = groups * row_blocks * (by_rows ? 1 : column_blocks);
  if (tasks < 8 * threads && tasks % threads != 0) {
    int64_t& blocks =
        by_rows ? (batches % round_up(groups, threads) == 0 ? groups : row_blocks) : column_blocks;
    blocks = round_up(blocks, threads);
  }
  const int64_t height = even_blocks(rows, row_blocks, rows > 2048 ? 96 : tile_rows);
  const int64_t width = even_blocks(columns, column_blocks, std::max<int64_t>(strip, 32));
  row_blocks = ceil_div(rows, height);
  column_blocks = ceil_div(columns, width);

  // Each block of columns reads all of `a`, so with many it is packed once for all.
  std::optional<Storage> packed;
  const auto dtype_to_pack = [&]() -> std::optional<DType> {
    if (method != Method::packed || column_blocks <= 2 || product.terms > 1) return std::nullopt;
    const Multiplier multiplier = product.multiplier(method);
    const Matrix a(product.a, 0);
    const bool has_runs = a.dtype == multiplier.packed_dtype() && lowest_stride(a.columns) == 1;
    if (has_runs || multiplier.reads_in_place(a)) return std::nullopt;
    return multiplier.packed_dtype();
  };
  if (const std::optional<DType> dtype = dtype_to_pack()) {
    const Operand distinct(*product.a.storage, product.a.dtype, without_repeats(product.a.view));
    const Operand copy(packed.emplace(distinct.view.volume() * itemsize(*dtype)), *dtype,
                       dense_view(distinct.view.extents()));
    copy_one(copy, distinct);
    product.a = {*packed, *dtype, repeated_view(copy.view, product.a.view.extents())};
  }

  const double work = static_cast<double>(batches * product.terms * columns) *
                      static_cast<double>(product.depth()) * (static_cast<double>(rows) + 8);
  const auto task_at = [&](int64_t index) {
    const int64_t column = index % column_blocks * width;
    const int64_t row = index / column_blocks % row_blocks * height;
    const int64_t group = index / column_blocks / row_blocks;
    const int64_t batch = group * (batches / groups) + std::min(group, batches % groups);
    return Task{batch,  batches / groups + (group < batches % groups ? 1 : 0),
                row,    std::min(height, rows - row),
                column, std::min(width, columns - column)};
  };
  parallel_for(
      groups * row_blocks * column_blocks, static_cast<int64_t>(std::min(work, 1e15)),
      [&](int64_t begin, int64_t end) { run_tasks(product, finish, method, task_at, begin, end); });
  if (!continues) continue_on(dst, epilogue.then, std::identity());
}

}  // namespace

bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue) {
  Product product{dst, a, b};
  if (dst.view.volume() == 0 || product.depth() == 0) return false;
  product.fold_batch();
  if (run_if_thin(product, epilogue)) {
    continue_on(dst, epilogue.then, std::identity());
  } else {
    multiply_in_blocks(product, epilogue, dst);
  }
  return true;
}

bool summed_matmul(const Tensor& output, const Tensor& a, const Tensor& b) {
  const int64_t depth = a.shape()[-1];
  // Each matrix costs a pass over the sums, which a short one does not repay.
  if (depth < 48 || a.numel() == 0 || b.numel() == 0) return false;
  const int64_t terms = b.numel() / depth / b.shape()[-1];
  const auto has_joined_rows = [&](const Tensor& batch, bool turned) {
    View view = batch.view();
    if (turned) std::swap(view.axes.back(), view.axes[view.rank() - 2]);
    return reshape_view(view, {terms * depth, view.axes.back().extent}, true).has_value();
  };
  if (has_joined_rows(a, true) && has_joined_rows(b, false)) return false;
  multiply_in_blocks({output, a, b, terms}, {}, output);
  return true;
}

}  // namespace tilewise::cpu
