// The matmul primitive. Each element's terms are added in an order that the shapes alone decide, so
// threads may share the rows and columns in any way.

#include <tilewise/runtime.hpp>

#include "backends/cpu/blocks/kernels.hpp"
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
  faces,      ///< Few rows, and `b` is block floats that start at the corner of a face.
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
    if (is_block_float(b.dtype)) {
      const auto starts_faces = [](const Axis& axis, int64_t stride) {
        return lowest_stride(axis) == stride &&
               (axis.is_plain() || (axis.bits[0] >= 4 && axis.origin % 16 == 0 && axis.step == 1));
      };
      const bool batch_fits = std::all_of(b.view.axes.begin(), &down, [](const Axis& axis) {
        return axis.is_plain() && axis.stride() % 256 == 0;
      });
      const bool fits = batch_fits && b.view.base % 256 == 0 &&
                        b.storage->packing->layout.tile_height() >= 16 &&
                        ((starts_faces(down, 1) && starts_faces(across, 16)) ||
                         (starts_faces(down, 16) && starts_faces(across, 1)));
      return fits && rows() <= most_face_rows ? Method::faces : Method::packed;
    }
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

/// A block of the output. If it has several matrices, they share `b`.
struct Task {
  int64_t batch;
  int64_t batches;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// Computes blocks of the output on one thread.
class Worker {
 public:
  Worker(const Product& product, const Finish& finish)
      : product_(product), finish_(finish), multiplier_(product.b.dtype) {
    multiplier_.copier().packed = product.b.storage;
  }

  void run(Method method, const Task& task, const std::optional<Task>& next) {
    if (method == Method::packed) {
      run_packed(task, next);
      return;
    }
    const Rows sums = sums_for(task.rows, task.columns);
    const Matrix a = left_of(task, 0, product_.depth());
    const Matrix b = right_of(task, 0, product_.depth());
    if (method == Method::faces) run_faces(sums, a, b);
    if (method == Method::dots) run_dots(sums, a, b);
    if (method == Method::streaming) run_streaming(sums, a, b);
    add_bias(sums, task);
    write(sums, task);
  }

 private:
  struct LeftBuffer;
  struct RightBuffer;

  Matrix left_of(const Task& task, int64_t k, int64_t step) const {
    return Matrix(product_.a, task.batch)
        .block(task.row, task.rows, k, std::min(step, product_.depth() - k));
  }
  Matrix right_of(const Task& task, int64_t k, int64_t step) const {
    return Matrix(product_.b, task.batch)
        .block(k, std::min(step, product_.depth() - k), task.column, task.columns);
  }
  static Matrix part_of(const Operand& whole, const Task& task) {
    return Matrix(whole, task.batch).block(task.row, task.rows, task.column, task.columns);
  }

  Rows sums_for(int64_t rows, int64_t columns) const {
    const int64_t stride = round_up(columns, block_size) * multiplier_.size();
    return {scratch<Worker>(rows * stride), stride};
  }

  void run_packed(const Task& task, const std::optional<Task>& next) {
    const int64_t depth = product_.depth();
    const int64_t size = multiplier_.size();
    // A block of `b` takes half of L2, and six rows of `a` at most a third of L1.
    const int64_t step_bytes =
        std::clamp<int64_t>(core_cache_bytes() / 2 / block_columns, 1024, 2048);
    const int64_t step = round_up(ceil_div(depth, ceil_div(depth * size, step_bytes)), 32);
    const bool direct = multiplier_.writes_in_place(part_of(product_.dst, task));
    const bool keeps_sums = !direct && step < depth;
    const Rows all_sums =
        sums_for(keeps_sums ? task.batches * task.rows : panel_rows, task.columns);
    std::byte* const left = scratch<LeftBuffer>(panel_rows * step * size);
    std::byte* const right = scratch<RightBuffer>(step * multiplier_.padded(task.columns) * size);
    const int64_t in_matrix = ceil_div(task.rows, panel_rows);
    const int64_t panels = task.batches * in_matrix;
    const auto panel_at = [&](int64_t index) {
      const int64_t row = index % in_matrix * panel_rows;
      return Task{task.batch + index / in_matrix,        1,           task.row + row,
                  std::min(panel_rows, task.rows - row), task.column, task.columns};
    };
    for (int64_t k = 0; k < depth; k += step) {
      const bool is_last = k + step >= depth;
      const Matrix b = right_of(task, k, step);
      const Strips strips = multiplier_.strips_of(b, right);
      const int64_t spans = ceil_div(b.rows.extent, span_depth) *
                            ceil_div(task.columns, multiplier_.kernels().strip());
      // The next block of `b` and the next panel of `a` arrive while the sums are computed.
      std::array<Upcoming, 2> upcoming;
      if (!is_last || next) {
        upcoming[0] = right_of(is_last ? *next : task, is_last ? 0 : k + step, step)
                          .upcoming(spans * task.batches * ceil_div(task.rows, tile_rows));
      }
      for (int64_t index = 0; index < panels; ++index) {
        const Task panel = panel_at(index);
        Matrix a = left_of(panel, k, step);
        if (!multiplier_.reads_in_place(a))
          a = multiplier_.matrix_of(multiplier_.rows_of(a, left), panel.rows, b.rows.extent);
        upcoming[1] = left_of(panel_at((index + 1) % panels),
                              index + 1 < panels ? k : (is_last ? 0 : k + step), step)
                          .upcoming(spans * ceil_div(panel.rows, tile_rows));
        const Rows sums = all_sums.from(
            keeps_sums ? (panel.batch - task.batch) * task.rows + panel.row - task.row : 0);
        multiplier_.multiply(
            direct ? part_of(product_.dst, panel)
                   : multiplier_.matrix_of(sums, panel.rows, task.columns),
            a, strips,
            {.adds = k > 0,
             .bias =
                 is_last && finish_.bias != nullptr ? finish_.bias + task.column * size : nullptr,
             .upcoming = &upcoming});
        if (is_last) write(direct ? std::nullopt : std::optional(sums), panel);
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
      std::array<int64_t, most_tile_vectors> places{};
      TileCall call{
          .a_step = 4, .b_stride = lowest_stride(b.rows) * b.size, .c_columns = places.data()};
      for (int64_t k = first; k < first + depth; k += height) {
        call.depth = std::min(height, first + depth - k);
        call.adds = k > 0;
        for (int64_t column = 0; column < whole; column += kernels.strip()) {
          for (int v = 0; v < kernels.tile_vectors; ++v) {
            call.b[v] = b.at(k, column + v * kernels.lanes);
            places[v] = (column + v * kernels.lanes) * 4;
          }
          const int64_t later = column + far;
          call.b_ahead =
              (later < whole ? b.at(k, later) : b.at(k + height, later - whole)) - call.b[0];
          for (int64_t row = 0; row < rows; row += tile_rows) {
            const int64_t count = std::min<int64_t>(tile_rows, rows - row);
            for (int r = 0; r < count; ++r) {
              call.a[r] = factors.from(row + r, (k - first) * 4).data;
              call.c[r] = sums.from(row + r).data;
            }
            kernels.streaming_tiles[count - 1](call);
          }
        }
      }
      if (left == 0) continue;
      const Strips rest = multiplier_.strips_of(b.block(first, depth, whole, left),
                                                scratch<RightBuffer>(step * kernels.strip() * 4));
      multiplier_.multiply(sums.from(0, whole * 4), factors, rest, rows, depth, left, first > 0);
    }
  }

  void run_faces(Rows sums, const Matrix& a, const Matrix& b) {
    const int64_t stride = round_up(a.columns.extent, block_size);
    auto* const factors = reinterpret_cast<float*>(scratch<LeftBuffer>(a.rows.extent * stride * 4));
    for (int64_t row = 1; row <= a.rows.extent; ++row)
      std::fill_n(factors + row * stride - block_size, block_size, 0);
    multiplier_.copier().to_rows({reinterpret_cast<std::byte*>(factors), stride * 4}, float32, a);
    // A block of one column has lost the stride that tells the kernel which way the blocks lie.
    Axis across = b.columns;
    if (across.extent == 1) across.strides[2] = lowest_stride(product_.b.view.axes.back());
    const Storage& storage = *product_.b.storage;
    block_kernels().multiply({{b.dtype, storage},
                              b.data - storage.data(),
                              b.rows,
                              across,
                              a.rows.extent,
                              factors,
                              stride,
                              reinterpret_cast<float*>(sums.data),
                              sums.stride / 4});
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

  void add_bias(Rows sums, const Task& task) const {
    const Program add{.inputs = 2, .code = {{.opcode = Opcode::add, .operands = {0, 1}}}};
    for (int64_t i = 0; finish_.bias != nullptr && i < task.rows; ++i) {
      const int64_t index = finish_.bias_by_row ? task.row + i : task.column;
      const std::array<Slot, 2> terms{
          {{sums.from(i).data},
           {const_cast<std::byte*>(finish_.bias) + index * 4, float32, finish_.bias_by_row}}};
      interpret(add, terms[0], terms, task.columns);
    }
  }

  /// Without `sums`, they are in the output already.
  void write(const std::optional<Rows>& sums, const Task& task) {
    const bool activates = !finish_.activation.code.empty();
    if (sums) {
      const Slot all{sums->data, multiplier_.dtype()};
      if (activates)
        interpret(finish_.activation, all, {&all, 1},
                  task.rows * sums->stride / multiplier_.size());
      multiplier_.copier().from_rows(part_of(product_.dst, task), *sums, all.dtype);
    }
    const auto part = [&](const Operand& whole) { return part_of(whole, task).in(*whole.storage); };
    if (activates && !sums) continue_on(part(product_.dst), {.program = &finish_.activation}, part);
    if (finish_.then) continue_on(part(product_.dst), finish_.then, part);
  }

  const Product& product_;
  const Finish& finish_;
  Multiplier multiplier_;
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
  if (method == Method::packed && column_blocks > 2 &&
      !Multiplier(b.dtype).reads_in_place({product.a, 0})) {
    const Operand distinct(*product.a.storage, product.a.dtype, without_repeats(product.a.view));
    const Operand copy(packed.emplace(distinct.view.volume() * itemsize(sum_type)), sum_type,
                       dense_view(distinct.view.extents()));
    copy_one(copy, distinct);
    product.a = {*packed, sum_type, repeated_view(copy.view, product.a.view.extents())};
  }

  const double work = static_cast<double>(batches * columns) *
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
  parallel_for(groups * row_blocks * column_blocks, static_cast<int64_t>(std::min(work, 1e15)),
               [&](int64_t begin, int64_t end) {
                 Worker worker(product, finish);
                 for (int64_t i = begin; i < end; ++i)
                   worker.run(method, task_at(i),
                              i + 1 < end ? std::optional(task_at(i + 1)) : std::nullopt);
               });
  if (!continues) continue_on_all();
  return true;
}

}  // namespace tilewise::cpu
