#include "backends/cpu/matmul/worker.hpp"

#include "backends/cpu/map/interpreter.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/scratch.hpp"

namespace tilewise::cpu {
namespace {

constexpr int64_t panel_rows = 48;

/// Computes blocks of the output on one thread.
class Worker {
 public:
  Worker(const Product& product, const Finish& finish, Method method)
      : product_(product), finish_(finish), multiplier_(product.multiplier(method)) {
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

  Matrix left_of(const Task& task, int64_t k, int64_t step, int64_t term = 0) const {
    return Matrix(product_.a, task.batch + term)
        .block(task.row, task.rows, k, std::min(step, product_.depth() - k));
  }
  Matrix right_of(const Task& task, int64_t k, int64_t step, int64_t term = 0) const {
    return Matrix(product_.b, task.batch + term)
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
    const int64_t size = itemsize(multiplier_.packed_dtype());
    // A block of `b` takes half of L2, and six rows of `a` at most a third of L1.
    const int64_t step_bytes =
        std::clamp<int64_t>(core_cache_bytes() / 2 / block_columns, 1024, 2048);
    const int64_t step = round_up(ceil_div(depth, ceil_div(depth * size, step_bytes)), 32);
    const bool direct = multiplier_.writes_in_place(part_of(product_.dst, task));
    const int64_t in_term = ceil_div(depth, step);
    const int64_t passes = product_.terms * in_term;
    const auto left_at = [&](const Task& part, int64_t pass) {
      return left_of(part, pass % in_term * step, step, pass / in_term);
    };
    const auto right_at = [&](const Task& part, int64_t pass) {
      return right_of(part, pass % in_term * step, step, pass / in_term);
    };
    const bool keeps_sums = !direct && passes > 1;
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
    for (int64_t pass = 0; pass < passes; ++pass) {
      const bool is_last = pass + 1 == passes;
      const int64_t next_pass = is_last ? 0 : pass + 1;
      const Matrix b = right_at(task, pass);
      const Strips strips = multiplier_.strips_of(b, right);
      const int64_t spans = ceil_div(multiplier_.steps(b.rows.extent), span_depth) *
                            ceil_div(task.columns, multiplier_.kernels().strip());
      // The next block of `b` and the next panel of `a` arrive while the sums are computed.
      std::array<Upcoming, 2> upcoming;
      if (!is_last || next) {
        upcoming[0] = right_at(is_last ? *next : task, next_pass)
                          .upcoming(spans * task.batches * ceil_div(task.rows, tile_rows));
      }
      for (int64_t index = 0; index < panels; ++index) {
        const Task panel = panel_at(index);
        const Matrix a = multiplier_.panel_of(left_at(panel, pass), left);
        upcoming[1] = left_at(panel_at((index + 1) % panels), index + 1 < panels ? pass : next_pass)
                          .upcoming(spans * ceil_div(panel.rows, tile_rows));
        const Rows sums = all_sums.from(
            keeps_sums ? (panel.batch - task.batch) * task.rows + panel.row - task.row : 0);
        const bool adds_bias = is_last && finish_.bias != nullptr;
        multiplier_.multiply(
            direct ? part_of(product_.dst, panel)
                   : multiplier_.matrix_of(sums, panel.rows, task.columns),
            a, strips,
            {.adds = pass > 0,
             .bias = adds_bias ? finish_.bias + task.column * multiplier_.size() : nullptr,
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

}  // namespace

void run_tasks(const Product& product, const Finish& finish, Method method,
               const std::function<Task(int64_t)>& task_at, int64_t begin, int64_t end) {
  Worker worker(product, finish, method);
  for (int64_t i = begin; i < end; ++i)
    worker.run(method, task_at(i), i + 1 < end ? std::optional(task_at(i + 1)) : std::nullopt);
}

}  // namespace tilewise::cpu
