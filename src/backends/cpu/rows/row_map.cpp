#include "backends/cpu/rows/row_map.hpp"

#include "backends/cpu/continuation.hpp"
#include "backends/cpu/copy/cache_lines.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"
#include "layout/parts.hpp"

namespace tilewise::cpu {
namespace {

/// For one row. A band takes four times as much.
constexpr int64_t most_buffer_bytes = 256 * kib;

class RowMapPlan {
 public:
  RowMapPlan(const RowsAndCells& views, DType dtype, const RowMap& map)
      : itemsizes_{itemsize(dtype), itemsize(dtype), 4},
        horizontal_(contiguous_lanes(std::span(views.rows).first(2)) == 0),
        cell_grid_(grid_of(views.cells, itemsizes_, cell_budget(views, map))),
        row_grid_(grid_of(
            views.rows, itemsizes_,
            std::max<int64_t>(horizontal_ ? (map.needs_whole_rows ? band_rows : 1) : 64,
                              panel_elements() / largest_chunk(cell_grid_, views.cells[0])))) {
    for (int row_kind = 0; row_kind < row_grid_.kinds(); ++row_kind) {
      for (int cell_kind = 0; cell_kind < cell_grid_.kinds(); ++cell_kind) {
        JointViews rows;
        JointViews cells;
        for (const View& view : views.rows) rows.push_back(row_grid_.chunk(view, row_kind));
        for (const View& view : views.cells) cells.push_back(cell_grid_.chunk(view, cell_kind));
        pieces_.push_back(make_piece(rows, cells, dtype, map.traffic > streaming_threshold(),
                                     map.needs_whole_rows));
      }
    }
  }

  void run(const Operand& dst, const Operand& src, const RowMap& map) const {
    const bool streams = map.traffic > streaming_threshold();
    const RowMap::Kernel kernel = map.select(dst.dtype, horizontal_);
    const int64_t buffer_bytes = map.needs_whole_rows ? std::ssize(pieces_[0].panel.cells.all) *
                                                            band_rows * vector_lanes() * 4
                                                      : 0;
    const int64_t chunks = row_grid_.count() * cell_grid_.count();
    const int64_t table_base = map.table ? 4 * map.table->base : 0;
    const auto run_span = [&](int64_t begin, int64_t end, int64_t span) {
      auto* const buffer = reinterpret_cast<float*>(scratch<RowMapPlan>(buffer_bytes));
      ChunkGrid::Cursor rows(row_grid_, begin / cell_grid_.count());
      ChunkGrid::Cursor cells(cell_grid_, begin % cell_grid_.count());
      const auto offset = [&](int view) { return rows.offset(view) + cells.offset(view); };
      for (int64_t chunk = begin, cell = begin % cell_grid_.count(); chunk < end; ++chunk) {
        const Piece& piece = pieces_[rows.kind() * cell_grid_.kinds() + cells.kind()];
        const Distances here{offset(0), offset(1)};
        std::byte* const to = dst.base() + here[1];
        PanelCall call{.panel = piece.panel,
                       .src = src.base() + here[0],
                       .dst = piece.drain ? scratch<Piece>(BlockMove::largest_block) : to,
                       .table_offset = table_base + offset(2),
                       .buffer = buffer,
                       .streams = streams && piece.streams_itself,
                       .next_job = map.next_job,
                       .span = span};
        cells.advance();
        if (++cell == cell_grid_.count()) {
          cell = 0;
          rows.advance();
        }
        call.next_panel = {offset(0) - here[0], piece.drain ? 0 : offset(1) - here[1]};
        kernel(call, map.arguments);
        if (piece.drain) (*piece.drain)(to, call.dst);
      }
      if (streams) finish_streaming();
    };
    const int64_t spans = std::min(map.spans, chunks);
    parallel_for(spans > 0 ? spans : chunks, dst.view.volume() * map.work,
                 [&](int64_t begin, int64_t end) {
                   if (spans == 0) return run_span(begin, end, 0);
                   for (int64_t span = begin; span < end; ++span)
                     run_span(chunks * span / spans, chunks * (span + 1) / spans, span);
                 });
  }

  int64_t footprint() const {
    int64_t bytes = 0;
    for (const Piece& piece : pieces_) bytes += piece.panel.footprint() + kib;
    return bytes;
  }

 private:
  struct Piece {
    Panel panel;
    /// A job that streams does so from the kernel if that writes whole lines, else from a buffer.
    bool streams_itself;
    std::optional<BlockMove> drain;
  };

  /// Across lanes, each row has parameters to load, and needs many cells to be worth it.
  int64_t panel_elements() const { return horizontal_ ? 4096 : 32768; }

  int64_t cell_budget(const RowsAndCells& views, const RowMap& map) const {
    if (map.needs_whole_rows) return views.cells[0].volume();
    return panel_elements() /
           std::max(ChunkGrid::smallest_chunk(views.rows),
                    horizontal_ ? 1 : std::min<int64_t>(views.rows[0].volume(), 2048));
  }

  Piece make_piece(JointViews rows, JointViews cells, DType dtype, bool streams,
                   bool in_bands) const {
    const View written = joined(rows[1], cells[1]);
    const auto on_lines = [&](const View& view, bool has_lanes) {
      return std::ranges::all_of(view.axes, [&](const Axis& axis) {
        return (has_lanes && lowest_stride(axis) == 1) || axis.stride() * itemsize(dtype) % 32 == 0;
      });
    };
    // Two vectors of halves make a line only if they are neighbours, as rows are in a face.
    const bool pairs = itemsize(dtype) == 4 || !horizontal_ || !in_bands ||
                       (rows[1].rank() > 0 && lowest_stride(rows[1].axes.back()) == 16);
    const bool direct =
        pairs && is_line_aligned(written, dtype) && on_lines(rows[1], !horizontal_) &&
        on_lines(cells[1], horizontal_) &&
        (row_grid_.common_stride(1) | cell_grid_.common_stride(1)) % cache_line == 0;
    std::optional<BlockMove> drain;
    if (const Mirror stage = mirror(written);
        streams && !direct && stage.size * itemsize(dtype) <= BlockMove::largest_block) {
      drain.emplace(written, dtype, stage.view, dtype, Stores::streaming);
      const Axis* const middle = stage.view.axes.begin() + rows[1].rank();
      rows[1] = {.base = stage.view.base, .axes = {stage.view.axes.begin(), middle}};
      cells[1] = {.axes = {middle, stage.view.axes.end()}};
    }
    return {.panel = {.rows = {rows, itemsizes_, horizontal_ ? 1 : vector_lanes()},
                      .cells = {cells, itemsizes_,
                                horizontal_ ? (in_bands ? vector_lanes() : 1 << 30) : 1}},
            .streams_itself = direct,
            .drain = std::move(drain)};
  }

  std::array<int, 3> itemsizes_;
  bool horizontal_;
  ChunkGrid cell_grid_;
  ChunkGrid row_grid_;
  std::vector<Piece> pieces_;
};

/// A part at a time, which is still in cache for the continuation.
void run_rows_and_continue(const Operand& dst, const Operand& src, const RowMap& map) {
  const Parts parts(dst.view, map.needs_whole_rows ? map.dims : 0, 128 * kib / itemsize(dst.dtype));
  parallel_for(parts.count(), dst.view.volume() * (map.work + 24), [&](int64_t begin, int64_t end) {
    RowMap plain = map;
    plain.then = {};
    plain.traffic = 0;
    for (int64_t part = begin; part < end; ++part) {
      const auto part_of = [&](const Operand& whole) {
        return Operand(*whole.storage, whole.dtype, parts.of(whole.view, part));
      };
      if (map.table) plain.table = parts.of(*map.table, part);
      const Operand written = part_of(dst);
      run_rows(written, part_of(src), plain);
      continue_on(written, map.then, part_of);
    }
  });
}

}  // namespace

bool run_rows(const Operand& dst, const Operand& src, const RowMap& map) {
  int64_t cells = 1;
  bool aligned = true;
  bool horizontal = true;
  for (int dim = 0; dim < dst.view.rank(); ++dim) {
    const bool is_cell = (map.dims >> dim & 1) != 0;
    if (is_cell) cells *= dst.view.axes[dim].extent;
    if (lowest_stride(dst.view.axes[dim]) != 1) continue;
    aligned = lowest_stride(src.view.axes[dim]) == 1;
    horizontal = is_cell;
  }
  // Rows across lanes always fill a band, which is kept to half of a 1 MiB cache.
  if (map.needs_whole_rows && cells * (horizontal ? 4 : 2 * cache_line) > most_buffer_bytes)
    return false;
  if (map.then) {
    run_rows_and_continue(dst, src, map);
    return true;
  }
  // Lanes must run along the same dim on both sides. If not, the work is done in place in the
  // output.
  if (!aligned) copy_one(dst, src);
  const Operand& source = aligned ? src : dst;

  PlanKey key;
  key.add(static_cast<int64_t>(map.dims));
  key.add(static_cast<int>(dst.dtype) << 2 | static_cast<int>(map.needs_whole_rows) << 1 |
          static_cast<int>(map.traffic > streaming_threshold()));
  const View& table = map.table ? *map.table : source.view;
  for (const View* view : {&source.view, &dst.view, &table}) key.add(*view);
  const auto make = [&] {
    return RowMapPlan(RowsAndCells({source.view, dst.view, table}, map.dims), dst.dtype, map);
  };
  cached_plan<RowMapPlan>(key, make)->run(dst, source, map);
  return true;
}

}  // namespace tilewise::cpu
