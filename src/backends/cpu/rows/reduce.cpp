// The reduce primitive. Each panel is folded by itself, and the panels of a row are merged in
// float64 in an order that depends on the shape alone.

#include "backends/cpu/map/interpreter.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/rows/fold_kernels.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {
namespace {

using Kind = Reduction::Kind;

constexpr int64_t panel_elements = BlockMove::largest_block / 8;

bool finds_index(Kind kind) { return kind == Kind::argmax || kind == Kind::argmin; }

struct Call {
  const Operand& src;
  std::array<const Operand*, 2> outputs;
  const Reduction& reduction;
};

/// What the source is cut into. Rows have the source's view and each output's; cells have the
/// source's and, for an argmax, a view whose offsets are the indices.
struct Cut {
  explicit Cut(const Call& call) {
    JointViews views{call.src.view};
    for (const Operand* output : call.outputs) {
      views.push_back(repeated_view(output != nullptr ? output->view : View{}, views[0].extents()));
    }
    rows = RowsAndCells(views, call.reduction.dims).rows;

    Ints reduced = views[0].extents();
    for (std::size_t dim = 0; dim < reduced.size(); ++dim) {
      if ((call.reduction.dims >> dim & 1) == 0) reduced[dim] = 1;
    }
    // Indices come first, so that the cells keep their logical order.
    const bool indexes = finds_index(call.reduction.kind);
    cells = RowsAndCells(indexes ? JointViews{dense_view(reduced), views[0]} : JointViews{views[0]},
                         call.reduction.dims)
                .cells;
    std::ranges::reverse(cells);

    const DType element = reduced_type(call.reduction, call.src.dtype);
    in_vectors = is_narrow_float(element) && call.reduction.kind != Kind::product &&
                 cells[0].volume() <= std::numeric_limits<std::int32_t>::max();
    const bool across_cells = contiguous_lanes(cells) >= 8;
    const bool across_rows = contiguous_lanes(std::span(rows).first(1)) >= 8;
    folded = in_vectors ? element : accumulator_type(element);
    if (!in_vectors && is_narrow_float(element) && call.reduction.kind == Kind::product)
      folded = float32;
    if (compute_type(element) == int32) folded = int32;
    // Only vectors have masks for the short runs of a view that starts inside a face.
    const bool has_lanes =
        (across_cells || across_rows) &&
        (in_vectors || runs_in_faces((across_cells ? cells : rows)[0].axes.back()));
    staged = folded != element || !call.reduction.prologue.code.empty() || !has_lanes;
    horizontal = across_cells ||
                 (!across_rows && cells[0].volume() >= std::min<int64_t>(rows[0].volume(), 16));
  }

  JointViews rows;
  JointViews cells;
  bool horizontal;
  bool in_vectors;
  /// Whether each panel is first gathered into a buffer, and there made into `folded`.
  bool staged;
  DType folded;
};

class ReducePlan {
 public:
  ReducePlan(const Call& call, const Cut& cut)
      : cell_grid_(grid_of(cut.cells, std::array{itemsize(call.src.dtype), 1}, cell_budget(cut))),
        row_grid_(grid_of(
            cut.rows, row_itemsizes(call),
            std::min<int64_t>(1024, panel_elements / largest_chunk(cell_grid_, cut.cells[0])))),
        accumulator_(accumulator_type(cut.folded)),
        folded_(cut.folded),
        staged_(cut.staged),
        fold_(fold_kernel(call.reduction.kind, cut.folded, cut.horizontal)),
        merge_(merge_kernel(call.reduction.kind, accumulator_)),
        array_bytes_(round_up(8 * largest_chunk(row_grid_, cut.rows[0]), cache_line)) {
    const int64_t bytes = call.src.view.volume() * itemsize(call.src.dtype);
    cost_ = bytes * (cut.staged || call.reduction.kind > Kind::min ? 4 : 1);
    // Few rows leave threads idle, so their cells are cut into spans that are merged at the end.
    spans_ = std::clamp<int64_t>(
        std::min(32 / row_grid_.count(), cost_ / (256 * kib) / row_grid_.count()), 1,
        cell_grid_.count());
    for (int row_kind = 0; row_kind < row_grid_.kinds(); ++row_kind) {
      const View rows = row_grid_.chunk(cut.rows[0], row_kind);
      const View places = dense_view(rows.extents());
      RowKind& kind = kinds_.emplace_back(RowKind{.rows = rows.volume()});
      for (int i = 0; i < 2; ++i) {
        if (call.outputs[i] == nullptr) continue;
        const DType second = finds_index(call.reduction.kind) ? int64 : float64;
        kind.writes[i].emplace(row_grid_.chunk(cut.rows[i + 1], row_kind), call.outputs[i]->dtype,
                               places, i == 0 ? accumulator_ : second);
      }
      for (int cell_kind = 0; cell_kind < cell_grid_.kinds(); ++cell_kind) {
        JointViews cells;
        for (const View& view : cut.cells) cells.push_back(cell_grid_.chunk(view, cell_kind));
        kind.pieces.push_back(make_piece(cut, call.src.dtype, {rows, places}, cells));
      }
    }
  }

  void run(const Call& call) const {
    const int64_t tasks = row_grid_.count() * spans_;
    std::optional<Storage> shared;
    std::vector<double> counts(spans_ > 1 ? tasks : 0);
    if (spans_ > 1) shared.emplace(tasks * 2 * array_bytes_);
    parallel_for(tasks, cost_, [&](int64_t begin, int64_t end) {
      std::byte* const own = scratch<ReducePlan>(4 * array_bytes_);
      ChunkGrid::Cursor rows(row_grid_, begin / spans_);
      for (int64_t task = begin; task < end; ++task) {
        const Partials totals = shared ? arrays(shared->data(), task) : arrays(own, 0);
        const double count = fold_span(call, rows, task % spans_, totals, arrays(own, 1));
        if (shared) counts[task] = count;
        if (!shared) write(call, rows, totals);
        if ((task + 1) % spans_ == 0) rows.advance();
      }
    });
    if (!shared) return;
    ChunkGrid::Cursor rows(row_grid_, 0);
    for (int64_t first = 0; first < tasks; first += spans_, rows.advance()) {
      const Partials totals = arrays(shared->data(), first);
      for (int64_t task = first + 1; task < first + spans_; counts[first] += counts[task++]) {
        merge_(totals, counts[first], arrays(shared->data(), task), counts[task],
               kinds_[rows.kind()].rows);
      }
      write(call, rows, totals);
    }
  }

  int64_t footprint() const {
    int64_t bytes = 0;
    for (const RowKind& kind : kinds_) {
      for (const Piece& piece : kind.pieces) {
        bytes += piece.panel.footprint() + (piece.fill ? piece.fill->footprint() : 0) + kib;
      }
    }
    return bytes;
  }

 private:
  struct Piece {
    Panel panel;
    std::optional<BlockMove> fill;
  };
  struct RowKind {
    int64_t rows;
    std::array<std::optional<BlockMove>, 2> writes;
    std::vector<Piece> pieces;
  };

  static int64_t cell_budget(const Cut& cut) {
    const int64_t rows = cut.horizontal ? ChunkGrid::smallest_chunk(cut.rows)
                                        : std::max(ChunkGrid::smallest_chunk(cut.rows),
                                                   std::min<int64_t>(cut.rows[0].volume(), 256));
    return std::min(panel_elements / rows, cut.horizontal ? int64_t{4096} : 256);
  }

  static std::array<int, 3> row_itemsizes(const Call& call) {
    const auto size = [](const Operand* output) {
      return output != nullptr ? itemsize(output->dtype) : 1;
    };
    return {itemsize(call.src.dtype), size(call.outputs[0]), size(call.outputs[1])};
  }

  static Piece make_piece(const Cut& cut, DType source, JointViews rows, JointViews cells) {
    const View whole = cut.horizontal ? joined(rows[0], cells[0]) : joined(cells[0], rows[0]);
    std::optional<BlockMove> fill;
    if (cut.staged) {
      const View buffer = dense_view(whole.extents());
      if (whole != buffer) fill.emplace(buffer, source, whole, source);
      View& outer = cut.horizontal ? rows[0] : cells[0];
      View& inner = cut.horizontal ? cells[0] : rows[0];
      outer = {.axes = {buffer.axes.begin(), buffer.axes.begin() + outer.rank()}};
      inner = {.axes = {buffer.axes.begin() + outer.rank(), buffer.axes.end()}};
    }
    const int size = itemsize(cut.folded);
    const int width = cut.in_vectors ? vector_lanes() : static_cast<int>(panel_elements);
    return {.panel = {.rows = {rows, std::array{size, 8}, cut.horizontal ? 1 : width},
                      .cells = {cells, std::array{size, 1}, cut.horizontal ? width : 1}},
            .fill = std::move(fill)};
  }

  Partials arrays(std::byte* memory, int64_t index) const {
    return {memory + 2 * index * array_bytes_, memory + (2 * index + 1) * array_bytes_};
  }

  const std::byte* stage(const Call& call, const Piece& piece, const std::byte* src) const {
    const int64_t count = piece.panel.rows.elements * piece.panel.cells.elements;
    Slot slot{scratch<Piece>(2 * BlockMove::largest_block), call.src.dtype};
    Slot spare{slot.data + BlockMove::largest_block, reduced_type(call.reduction, slot.dtype)};
    if (piece.fill) {
      (*piece.fill)(slot.data, src);
    } else {
      slot.data = const_cast<std::byte*>(src);
    }
    if (!call.reduction.prologue.code.empty()) {
      spare.dtype = folded_;
      interpret(call.reduction.prologue, spare, {&slot, 1}, count);
      return spare.data;
    }
    if (slot.dtype == folded_) return slot.data;
    converter(folded_, slot.dtype)(spare.data, slot.data, count);
    return spare.data;
  }

  /// Returns the cells that went into each total.
  double fold_span(const Call& call, const ChunkGrid::Cursor& rows, int64_t span, Partials totals,
                   Partials parts) const {
    const int64_t begin = cell_grid_.count() * span / spans_;
    const int64_t end = cell_grid_.count() * (span + 1) / spans_;
    const RowKind& kind = kinds_[rows.kind()];
    double count = 0;
    ChunkGrid::Cursor cells(cell_grid_, begin);
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      const Piece& piece = kind.pieces[cells.kind()];
      const std::byte* src = call.src.base() + rows.offset(0) + cells.offset(0);
      const int64_t first_index = cells.offset(1);
      cells.advance();
      ChunkGrid::Cursor next = rows;
      if (chunk + 1 == cell_grid_.count()) next.advance();
      const int64_t next_panel =
          staged_ ? 0 : call.src.base() + next.offset(0) + cells.offset(0) - src;
      if (staged_) src = stage(call, piece, src);
      fold_(piece.panel, src, first_index, chunk == begin ? totals : parts, next_panel);
      const auto added = static_cast<double>(piece.panel.cells.elements);
      if (chunk > begin) merge_(totals, count, parts, added, kind.rows);
      count += added;
    }
    return count;
  }

  void write(const Call& call, const ChunkGrid::Cursor& rows, Partials totals) const {
    const RowKind& kind = kinds_[rows.kind()];
    const Reduction& reduction = call.reduction;
    if (reduction.divisor != 1) {
      visit_reducer(reduction.kind, accumulator_, [&]<class R>() {
        auto* const first = reinterpret_cast<typename R::First*>(totals.first);
        auto* const second = reinterpret_cast<typename R::Second*>(totals.second);
        for (int64_t i = 0; i < kind.rows; ++i) R::finish(first[i], second[i], reduction.divisor);
      });
    }
    for (int i = 0; i < 2; ++i) {
      if (const auto& move = kind.writes[i])
        (*move)(call.outputs[i]->base() + rows.offset(i + 1),
                i == 0 ? totals.first : totals.second);
    }
  }

  ChunkGrid cell_grid_;
  ChunkGrid row_grid_;
  DType accumulator_;
  DType folded_;
  bool staged_;
  FoldKernel fold_;
  MergeKernel merge_;
  int64_t array_bytes_;
  int64_t cost_;
  int64_t spans_;
  std::vector<RowKind> kinds_;
};

}  // namespace

bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  if (src.view.volume() == 0) return false;
  Call call{.src = src, .outputs = {first, second}, .reduction = reduction};
  // Tiled outputs would add their periods to every chunk, so they are written by way of plain ones.
  std::array<std::optional<Storage>, 2> storages;
  std::array<std::optional<Operand>, 2> plain;
  PlanKey key;
  for (int i = 0; i < 2; ++i) {
    const Operand*& output = call.outputs[i];
    key.add(output != nullptr ? static_cast<int>(output->dtype) : -1);
    if (output == nullptr) continue;
    if (!std::ranges::all_of(output->view.axes, &Axis::is_plain)) {
      const Storage& storage = storages[i].emplace(output->view.volume() * itemsize(output->dtype));
      output = &plain[i].emplace(storage, output->dtype, dense_view(output->view.extents()));
    }
    key.add(output->view);
  }
  key.add(src.view);
  key.add(static_cast<int64_t>(reduction.dims));
  key.add(static_cast<int>(reduction.kind) << 24 | static_cast<int>(src.dtype) << 16 |
          static_cast<int>(reduced_type(reduction, src.dtype)) << 8 |
          static_cast<int>(reduction.prologue.code.empty()));
  cached_plan<ReducePlan>(key, [&] { return ReducePlan(call, Cut(call)); })->run(call);
  if (plain[0]) copy_one(*first, *plain[0]);
  if (plain[1]) copy_one(*second, *plain[1]);
  return true;
}

}  // namespace tilewise::cpu
