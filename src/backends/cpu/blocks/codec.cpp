// To and from block floats. A part at a time goes through a buffer in the order of the tiles, and
// the copy engine does the rest.

#include "backends/cpu/blocks/kernels.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"
#include "layout/parts.hpp"

#include <cstring>

namespace tilewise::cpu {
namespace {

constexpr int64_t part_elements = 16384;

/// The runs of a part of block floats, and where they go.
struct DecodePlan {
  int64_t footprint() const { return std::ssize(runs.all) * int64_t{sizeof(Segment)}; }

  Mirror buffer;
  Segments runs;
};

struct Staging;

DType coded_as(DType dtype) { return dtype == bfloat16 ? bfloat16 : float32; }

/// Whether the last two dims are rows in memory, which the kernels take where they lie.
bool has_rows(const View& view) {
  return view.rank() >= 2 && std::ranges::all_of(view.axes, &Axis::is_plain) &&
         view.axes.back().stride() == 1;
}

using Places = std::array<int64_t, 64>;

/// Where the blocks of a tile lie among rows that are `stride` elements apart, in bytes.
Places places_in_rows(Layout layout, int64_t stride, int64_t size) {
  const Ints sizes{layout.tile_height(), layout.tile_width()};
  const View tile = dense_corner(sizes, sizes, layout);
  Places places{};
  for (int64_t row = 0; row < sizes[0]; ++row) {
    for (int64_t column = 0; column < sizes[1]; column += block_size)
      places[(tile.axes[0].offset(row) + tile.axes[1].offset(column)) / block_size] =
          (row * stride + column) * size;
  }
  return places;
}

}  // namespace

void unpack(const Operand& dst, const Operand& src) {
  if (dst.view.volume() == 0) return;
  const BlockCodec codec(src.dtype, *src.storage);
  const DType dtype = coded_as(dst.dtype);
  const bool direct =
      dtype == dst.dtype && (dst.view.axes == src.view.axes ||
                             (has_rows(dst.view) && lowest_stride(src.view.axes.back()) == 1));
  const Parts parts(src.view, 0, part_elements);
  parallel_for(parts.count(), dst.view.volume() * 8, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      View from = parts.of(src.view, part);
      const int64_t base = std::exchange(from.base, 0);
      const Operand to(*dst.storage, dst.dtype, parts.of(dst.view, part));
      PlanKey key;
      key.add(static_cast<int>(dtype) << 1 | static_cast<int>(direct));
      key.add(from);
      View place = to.view;
      place.base = 0;
      if (direct) key.add(place);
      const auto plan = cached_plan<DecodePlan>(key, [&] {
        const Mirror buffer = direct ? Mirror{place} : mirror(from);
        return DecodePlan{buffer, {{from, buffer.view}, std::array{1, itemsize(dtype)}, 1 << 30}};
      });
      const int64_t bytes = plan->buffer.size * itemsize(dtype);
      std::byte* const out = direct ? to.base() : scratch<DecodePlan>(bytes);
      block_kernels().decode(codec, base, plan->runs.all, out, dtype);
      if (!direct)
        copy_one(to, {Storage(out, bytes, Access::read_only, nullptr), dtype, plan->buffer.view});
    }
  });
}

bool pack(const Tensor& dst, const Operand& source) {
  const Layout layout = dst.layout();
  const BlockCodec codec(dst.dtype(), *dst.storage());
  const DType dtype = coded_as(source.dtype);
  Operand src = source;
  while (src.view.rank() < 2) src.view.axes.insert_at(0, Axis{});
  const int rank = src.view.rank();
  const auto tile_size = [&](int dim) {
    return dim == rank - 1 ? layout.tile_width() : (dim == rank - 2 ? layout.tile_height() : 1);
  };
  Ints counts = src.view.extents();
  for (int dim = 0; dim < rank; ++dim) counts[dim] = ceil_div(counts[dim], tile_size(dim));
  const int64_t size = itemsize(dtype);
  const bool in_rows = src.dtype == dtype && has_rows(src.view) && !layout.is_transposed();
  const Places apart =
      in_rows ? places_in_rows(layout, src.view.axes[rank - 2].stride(), size) : Places{};
  Places in_order;
  for (int i = 0; i < std::ssize(in_order); ++i) in_order[i] = i * block_size * size;
  const View grid = dense_view(counts);
  const Parts parts(grid, 0, part_elements / codec.tile_elements());
  parallel_for(
      parts.count(), grid.volume() * codec.tile_elements() * 16, [&](int64_t begin, int64_t end) {
        for (int64_t part = begin; part < end; ++part) {
          const View tiles = parts.of(grid, part);
          const Ints first = parts.start(counts, part);
          Operand from = src;
          for (int dim = 0; dim < rank; ++dim) {
            const int64_t start = first[dim] * tile_size(dim);
            from.view.slice(dim, start,
                            std::min(tiles.axes[dim].extent * tile_size(dim),
                                     src.view.axes[dim].extent - start));
          }
          const Ints sizes = from.view.extents();
          const View order = dense_corner(sizes, layout.pad(sizes).sizes(), layout);
          const int64_t count = tiles.volume() * codec.tile_elements();
          const bool is_ragged = order.volume() < count;
          const int64_t offset = dst.view().base + tiles.base * codec.tile_elements();
          const std::byte* values = from.base();
          if (in_rows && !is_ragged && order.volume() == sizes[rank - 2] * sizes[rank - 1]) {
            for (int64_t top = 0; top < sizes[rank - 2]; top += layout.tile_height()) {
              const TileRun run{values + from.view.axes[rank - 2].offset(top) * size,
                                tiles.axes.back().extent, layout.tile_width() * size, apart.data()};
              block_kernels().encode(codec, offset + top * sizes[rank - 1], run, dtype);
            }
            continue;
          }
          if (is_ragged || from.dtype != dtype || from.view.axes != order.axes) {
            const int64_t bytes = count * itemsize(dtype);
            const Storage buffer(scratch<Staging>(bytes), bytes, Access::exclusive, nullptr);
            if (is_ragged) std::memset(buffer.data(), 0, bytes);
            copy_one({buffer, dtype, order}, from);
            values = buffer.data();
          }
          block_kernels().encode(
              codec, offset,
              {values, tiles.volume(), codec.tile_elements() * size, in_order.data()}, dtype);
        }
      });
  return true;
}

}  // namespace tilewise::cpu
