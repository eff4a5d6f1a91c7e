// The matmul primitive. Each element's terms are added in an order that the shapes alone decide, so
// threads may share the rows and columns in any way.

#include <tilewise/runtime.hpp>

#include "backends/cpu/continuation.hpp"
#include "backends/cpu/dense.hpp"
#include "backends/cpu/map/interpreter.hpp"
#include "backends/cpu/matmul/panels.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/cast.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

enum class Method : std::uint8_t {
  packed,     ///< Blocks of `b` are packed, and used for many rows.
  streaming,  ///< Few rows, and the rows of `b` are contiguous: it is read where it is.
  dots,       ///< Few rows, and the columns of `b` are contiguous.
};

constexpr int64_t block_columns = 256;
constexpr int64_t block_rows = 2112;
constexpr int64_t panel_rows = 48;

struct Product {
  Operand dst;
  Operand a;
  Operand b;

  int64_t rows() const { return a.view.axes[a.view.rank() - 2].extent; }
  int64_t depth() const { return a.view.axes.back().extent; }
  int64_t columns() const { return b.view.axes.back().extent; }
  int64_t batches() const { return dst.view.volume() / rows() / columns(); }

  /// Makes a batch that shares `b` into more rows, as far as the views allow.
  void fold_batch() {
    for (int dim = b.view.rank() - 3; dim >= 0 && lowest_stride(b.view.axes[dim]) == 0; --dim) {
      const auto merged = [&](const View& view) {
        Ints sizes = view.extents();
        sizes[dim + 1] *= sizes[dim];
        sizes.erase_at(dim);
        return reshape_view(view, sizes, true);
      };
      const std::optional<View> new_dst = merged(dst.view);
      const std::optional<View> new_a = merged(a.view);
      if (!new_dst || !new_a) return;
      dst.view = *new_dst;
      a.view = *new_a;
      b.view.axes.erase_at(dim);
    }
  }

  /// The same product, as (b^T a^T)^T.
  void transpose() {
    std::swap(a, b);
    for (View* view : {&dst.view, &a.view, &b.view})
      std::swap(view->axes.back(), view->axes[view->rank() - 2]);
  }

  Method method() const {
    const Axis& down = b.view.axes[b.view.rank() - 2];
    const Axis& across = b.view.axes.back();
    if (!is_narrow_float(b.dtype)) return Method::packed;
    if (rows() <= 16 && depth() >= 32 && lowest_stride(down) == 1) return Method::dots;
    const bool even =
        down.is_plain() || (down.bits[0] >= 4 && down.origin % 16 == 0 && down.step == 1);
    return rows() <= 24 && even && runs_in_faces(across) && depth() * columns() >= 8192
               ? Method::streaming
               : Method::packed;
  }
};

/// What happens to the sums on their way to the output.
struct Finish {
  const std::byte* bias;
  bool bias_by_row;
  const Program& activation;
  Continuation then;
};

/// Computes blocks of the output on one thread.
class Worker {
 public:
  Worker(const Product& product, const Finish& finish)
      : product_(product), finish_(finish), multiplier_(product.b.dtype) {}

  void run(Method method, int64_t batch, int64_t row, int64_t rows, int64_t column,
           int64_t columns) {
    const Matrix a = Matrix(product_.a, batch).block(row, rows, 0, product_.depth());
    const Matrix b = Matrix(product_.b, batch).block(0, product_.depth(), column, columns);
    dst_ = Matrix(product_.dst, batch).block(row, rows, column, columns);
    batch_ = batch;
    first_row_ = row;
    first_column_ = column;
    if (method == Method::packed) {
      run_packed(a, b);
      return;
    }
    const Rows sums = sums_for(rows, columns);
    method == Method::dots ? run_dots(sums, a, b) : run_streaming(sums, a, b);
    write(sums, 0, rows);
  }

 private:
  struct LeftBuffer;
  struct RightBuffer;

  Rows sums_for(int64_t rows, int64_t columns) const {
    const int64_t stride = round_up(columns, multiplier_.kernels().lanes) * multiplier_.size();
    return {scratch<Worker>(rows * stride), stride};
  }

  void run_packed(const Matrix& a, const Matrix& b) {
    const int64_t rows = a.rows.extent;
    const int64_t depth = b.rows.extent;
    const int64_t columns = b.columns.extent;
    const int64_t size = multiplier_.size();
    // A block of `b` takes half of L2, and six rows of `a` at most a third of L1.
    const int64_t step_bytes =
        std::clamp<int64_t>(core_cache_bytes() / 2 / block_columns, 1024, 2048);
    const int64_t step = round_up(ceil_div(depth, ceil_div(depth * size, step_bytes)), 32);
    const bool one_step = step >= depth;
    const Rows all_sums = sums_for(one_step ? panel_rows : rows, columns);
    std::byte* const left = scratch<LeftBuffer>(panel_rows * step * size);
    std::byte* const right = scratch<RightBuffer>(step * multiplier_.padded(columns) * size);
    for (int64_t k = 0; k < depth; k += step) {
      const int64_t count = std::min(step, depth - k);
      const Strips strips = multiplier_.strips_of(b.block(k, count, 0, columns), right);
      for (int64_t row = 0; row < rows; row += panel_rows) {
        const int64_t height = std::min(panel_rows, rows - row);
        const Rows sums = all_sums.from(one_step ? 0 : row);
        multiplier_.multiply(sums, multiplier_.rows_of(a.block(row, height, k, count), left),
                             strips, height, count, columns, k > 0);
        if (k + count == depth) write(sums, row, height);
      }
    }
  }

  /// Goes through `b` a few rows at a time, which in either layout are a few long runs.
  void run_streaming(Rows sums, const Matrix& a, const Matrix& b) {
    // With one tile of rows the reads are all that counts, and they go best as fewer, longer runs.
    const bool one_tile = a.rows.extent <= tile_rows;
    const int64_t height = one_tile ? 8 : 16;
    const int64_t far = one_tile ? 512 : 256;
    constexpr int64_t step = 1024;
    const MatmulKernels& kernels = multiplier_.kernels();
    const int64_t rows = a.rows.extent;
    const int64_t whole = b.columns.extent / kernels.strip() * kernels.strip();
    const int64_t left = b.columns.extent - whole;
    for (int64_t first = 0; first < b.rows.extent; first += step) {
      const int64_t depth = std::min(step, b.rows.extent - first);
      const Rows factors =
          multiplier_.rows_of(a.block(0, rows, first, depth), scratch<LeftBuffer>(rows * step * 4));
      TileCall call{.a_stride = factors.stride,
                    .b_stride = lowest_stride(b.rows) * b.size,
                    .c_stride = sums.stride};
      for (int64_t k = first; k < first + depth; k += height) {
        call.depth = std::min(height, first + depth - k);
        call.adds = k > 0;
        for (int64_t column = 0; column < whole; column += kernels.strip()) {
          for (int v = 0; v < kernels.tile_vectors; ++v)
            call.b[v] = b.at(k, column + v * kernels.lanes);
          const int64_t later = column + far;
          call.b_ahead =
              (later < whole ? b.at(k, later) : b.at(k + height, later - whole)) - call.b[0];
          for (int64_t row = 0; row < rows; row += tile_rows) {
            call.a = factors.from(row, (k - first) * 4).data;
            call.c = sums.from(row, column * 4).data;
            kernels.streaming_tiles[std::min<int64_t>(tile_rows, rows - row) - 1](call);
          }
        }
      }
      if (left == 0) continue;
      const Strips rest = multiplier_.strips_of(b.block(first, depth, whole, left),
                                                scratch<RightBuffer>(step * kernels.strip() * 4));
      multiplier_.multiply(sums.from(0, whole * 4), factors, rest, rows, depth, left, first > 0);
    }
  }

  struct DepthPlan {
    Segments segments;
    int64_t footprint() const { return std::ssize(segments.all) * int64_t{sizeof(Segment)}; }
  };

  void run_dots(Rows sums, const Matrix& a, const Matrix& b) {
    // The rows of `a` stay in L1.
    const int64_t step = round_up(4096 / ceil_div(a.rows.extent, 2), 32);
    const int64_t rows = a.rows.extent;
    const int64_t columns = b.columns.extent;
    for (int64_t first = 0; first < b.rows.extent; first += step) {
      const int64_t depth = std::min(step, b.rows.extent - first);
      const Matrix part = b.block(first, depth, 0, columns);
      const Rows factors =
          multiplier_.rows_of(a.block(0, rows, first, depth), scratch<LeftBuffer>(rows * step * 4));
      const View down{.axes = {part.rows}};
      PlanKey key;
      key.add(b.size);
      key.add(down);
      const auto plan = cached_plan<DepthPlan>(key, [&] {
        return DepthPlan{
            {{down, dense_view(Ints{depth})}, std::array{itemsize(b.dtype), 4}, vector_lanes()}};
      });
      const auto start_of = [&](int64_t column) {
        return part.data + part.columns.offset(column) * b.size;
      };
      DotCall call{.depth = &plan->segments,
                   .a_stride = factors.stride,
                   .c_stride = sums.stride,
                   .adds = first > 0};
      for (int64_t column = 0; column < columns; column += DotCall::columns) {
        for (int i = 0; i < DotCall::columns; ++i)
          call.b[i] = start_of(std::min(column + i, columns - 1));
        call.b_ahead = start_of(column + DotCall::columns) - call.b[0];
        for (int64_t row = 0; row < rows; row += DotCall::most_rows) {
          call.a = factors.from(row).data;
          call.c = sums.from(row, column * 4).data;
          multiplier_.kernels().dots[std::min<int64_t>(DotCall::most_rows, rows - row) - 1](call);
        }
      }
    }
  }

  void write(Rows sums, int64_t row, int64_t rows) {
    const DType dtype = multiplier_.dtype();
    const int64_t size = multiplier_.size();
    const int64_t width = sums.stride / size;
    if (finish_.bias != nullptr) {
      const Program add{
          .inputs = 2,
          .code = {{.opcode = Opcode::add, .compute = dtype, .result = dtype, .operands = {0, 1}}}};
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t index = finish_.bias_by_row ? first_row_ + row + i : first_column_;
        const std::array<Slot, 2> terms{
            {{sums.from(i).data, dtype},
             {const_cast<std::byte*>(finish_.bias) + index * size, dtype, finish_.bias_by_row}}};
        interpret(add, terms[0], terms, dst_->columns.extent);
      }
    }
    if (!finish_.activation.code.empty()) {
      const Slot all{sums.data, dtype};
      interpret(finish_.activation, all, {&all, 1}, rows * width);
    }
    multiplier_.copier().from_rows(dst_->block(row, rows, 0, dst_->columns.extent), sums, dtype);
    if (!finish_.then) return;
    const auto part_of = [&](const Operand& whole) {
      return Matrix(whole, batch_)
          .block(first_row_ + row, rows, first_column_, dst_->columns.extent)
          .in(*whole.storage);
    };
    continue_on(part_of(product_.dst), finish_.then, part_of);
  }

  const Product& product_;
  const Finish& finish_;
  Multiplier multiplier_;
  std::optional<Matrix> dst_;
  int64_t batch_ = 0;
  int64_t first_row_ = 0;
  int64_t first_column_ = 0;
};

/// Many matrices of a few elements, for which packing would cost more than the product.
template <class T>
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
              float sum = 0;
              for (int64_t k = 0; k < depth; ++k, ++term)
                sum += cast<float>(load<T>(left + term->a)) * cast<float>(load<T>(right + term->b));
              store(to + place, cast<T>(sum));
            }
          }
        }
      });
}

bool run_if_tiny(const Product& product, const primitives::Epilogue& epilogue) {
  const DType dtype = product.dst.dtype;
  const bool plain = epilogue.bias == nullptr && epilogue.activation.code.empty() &&
                     product.a.dtype == dtype && product.b.dtype == dtype;
  if (!plain || !is_narrow_float(dtype) || product.batches() < 16 ||
      product.rows() * product.columns() > 512 / product.depth())
    return false;
  if (dtype == float32) multiply_tiny<float>(product);
  if (dtype == bfloat16) multiply_tiny<BFloat16>(product);
  if (dtype == float16) multiply_tiny<Float16>(product);
  return true;
}

}  // namespace

bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue) {
  Product product{dst, a, b};
  if (dst.view.volume() == 0 || product.depth() == 0) return false;
  product.fold_batch();
  const auto continue_on_all = [&] { continue_on(dst, epilogue.then, std::identity()); };
  if (run_if_tiny(product, epilogue)) {
    continue_on_all();
    return true;
  }
  // The continuation's inputs are folded and turned as the result is, if they can be.
  std::vector<Operand> terms;
  for (const Operand& term : epilogue.then.inputs) {
    const std::optional<View> view = reshape_view(term.view, product.dst.view.extents(), true);
    if (view) terms.emplace_back(*term.storage, term.dtype, *view);
  }
  const bool continues = terms.size() == epilogue.then.inputs.size();
  // A few columns would leave most lanes empty, but make a few rows of the transposed product.
  bool transposed = false;
  if (product.columns() <= 8 && product.rows() > product.columns()) {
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
  // Threads get equally many blocks. Cutting the columns repeats no packing of `b`.
  const int64_t tasks = batches * row_blocks * column_blocks;
  if (tasks < 8 * threads && tasks % threads != 0) {
    const bool by_rows =
        method == Method::packed && (columns < threads * 2 * strip || rows > columns);
    int64_t& blocks = by_rows ? row_blocks : column_blocks;
    blocks = round_up(blocks, threads);
  }
  const int64_t height = even_blocks(rows, row_blocks, rows > 512 ? 96 : tile_rows);
  const int64_t width = even_blocks(columns, column_blocks, std::max<int64_t>(strip, 32));
  row_blocks = ceil_div(rows, height);
  column_blocks = ceil_div(columns, width);

  // Each block of columns reads all of `a`, so with many it is packed once for all.
  std::optional<Storage> packed;
  if (method == Method::packed && column_blocks > 2 &&
      (product.a.dtype != sum_type || lowest_stride(product.a.view.axes.back()) != 1 ||
       !product.a.view.axes.back().is_plain())) {
    const Operand distinct(*product.a.storage, product.a.dtype, without_repeats(product.a.view));
    const Operand copy(packed.emplace(distinct.view.volume() * itemsize(sum_type)), sum_type,
                       dense_view(distinct.view.extents()));
    copy_one(copy, distinct);
    product.a = {*packed, sum_type, repeated_view(copy.view, product.a.view.extents())};
  }

  const double work = static_cast<double>(batches * columns) *
                      static_cast<double>(product.depth()) * (static_cast<double>(rows) + 8);
  parallel_for(batches * row_blocks * column_blocks, static_cast<int64_t>(std::min(work, 1e15)),
               [&](int64_t begin, int64_t end) {
                 Worker worker(product, finish);
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t column = task % column_blocks * width;
                   const int64_t row = task / column_blocks % row_blocks * height;
                   worker.run(method, task / column_blocks / row_blocks, row,
                              std::min(height, rows - row), column,
                              std::min(width, columns - column));
                 }
               });
  if (!continues) continue_on_all();
  return true;
}

}  // namespace tilewise::cpu
