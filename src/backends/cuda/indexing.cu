// Gather, and scatter. A scatter sorts its writes by their place and keeps their order, and one
// thread does all those to a place. So it needs no atomics, and its result never varies.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"
#include "backends/indexed.hpp"

#include <cub/device/device_radix_sort.cuh>

namespace tilewise::cuda {
namespace {

enum : std::uint8_t { destination, source, position, entry };

__device__ int64_t chosen_offset(const Axis& axis, const Span& indices, int lane) {
  const int64_t place = lane * indices.stride;
  return indexed_offset(axis, indices.dtype == int32 ? indices.first<std::int32_t>()[place]
                                                     : indices.first<int64_t>()[place]);
}

template <class Word>
__global__ void gather_words(const __grid_constant__ Walk<3> walk,
                             const __grid_constant__ Buffers<3> buffers, Axis axis) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  const Span indices = buffers.at(position, walk, unit);
  Span from = buffers.at(source, walk, unit);
  Lanes<Word> words{};
  if (indices.stride == 0) {
    from.offset += chosen_offset(axis, indices, 0);
    words = read_as<Word>(from);
  } else {
#pragma unroll
    for (int i = 0; i < lane_count; ++i) {
      if (i >= from.count) break;
      words[i] = reinterpret_cast<const Word*>(
          from.data)[from.offset + i * from.stride + chosen_offset(axis, indices, i)];
    }
  }
  write_as<Word>(buffers.at(destination, walk, unit), words);
}

/// The offsets that each entry writes to and reads from.
struct Entries {
  std::uint64_t* places;
  int64_t* sources;
  int64_t count;
};

__global__ void list_entries(const __grid_constant__ Walk<4> walk,
                             const __grid_constant__ Buffers<4> buffers, Axis axis,
                             Entries entries) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  const int64_t number = walk.offset(entry, unit);
  entries.places[number] =
      walk.offset(destination, unit) + chosen_offset(axis, buffers.at(position, walk, unit), 0);
  entries.sources[number] = walk.offset(source, unit);
}

/// The first operand only orders the walk, and the others follow it.
__global__ void write_entries(const __grid_constant__ Walk<4> walk,
                              const __grid_constant__ Buffers<4> buffers, Entries entries,
                              bool accumulates) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  int64_t number = walk.offset(3, unit);
  const std::uint64_t place = entries.places[number];
  const auto has_place = [&](int64_t other) {
    return other >= 0 && other < entries.count && entries.places[other] == place;
  };
  if (has_place(accumulates ? number - 1 : number + 1)) return;
  const Span to = buffers.at(1 + destination, walk, unit, place);
  const int64_t from = walk.offset(1 + source, unit);
  visit_dtype(to.dtype, [&]<class T>() {
    const auto* const values = reinterpret_cast<const Raw<T>*>(buffers.data[1 + source]);
    Raw<T> value = accumulates ? *to.first<Raw<T>>() : values[from + entries.sources[number]];
    for (; accumulates && has_place(number); ++number) {
      accumulate<T>(reinterpret_cast<std::byte*>(&value),
                    reinterpret_cast<const std::byte*>(values + (from + entries.sources[number])));
    }
    *to.first<Raw<T>>() = value;
  });
}

void sort_by_place(const Entries& sorted, const Entries& listed, const Operand& dst) {
  const int bits = std::bit_width(dst.storage->size() / itemsize(dst.dtype));
  std::size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    const Current current(dst.device());
    check(cub::DeviceRadixSort::SortPairs(workspace, bytes, listed.places, sorted.places,
                                          listed.sources, sorted.sources, listed.count, 0, bits,
                                          cudaStreamLegacy),
          "sorting the indices");
  };
  sort(nullptr);
  sort(Storage(bytes, dst.device()).data());
}

}  // namespace

bool gather(const Operand& dst, const primitives::Indexed& src) {
  visit_word(itemsize(dst.dtype), [&]<class Word>() {
    launch_over<3>({&dst, &src.operand, &src.index}, Unit::lanes, gather_words<Word>, src.axis);
  });
  return true;
}

bool scatter(const primitives::Indexed& dst, const Operand& src, bool accumulates) {
  if (src.view.volume() == 0) return true;
  // Dims that the index is constant along, such as those of an embedding's rows, need no sorting.
  std::uint64_t unsorted = 0;
  for (int dim = 0; dim < src.view.rank(); ++dim) {
    if (lowest_stride(dst.index.view.axes[dim]) == 0 &&
        lowest_stride(dst.operand.view.axes[dim]) != 0)
      unsorted |= 1ULL << dim;
  }
  std::array keyed{dst.operand, src, dst.index};
  std::array alongside = keyed;
  JointViews kept{dst.operand.view, src.view, dst.index.view};
  const JointViews taken = split_off(kept, unsorted);
  for (std::size_t k = 0; k < kept.size(); ++k)
    std::tie(keyed[k].view, alongside[k].view) = std::tie(kept[k], taken[k]);

  const int64_t count = keyed[0].view.volume();
  const Scratch lists({4, count}, int64, src.device());
  const auto list = [&](int64_t first) {
    return Entries{lists.as<std::uint64_t>() + first * count,
                   lists.as<int64_t>() + (first + 1) * count, count};
  };
  Operand numbers(*lists->storage, int64, dense_view(keyed[0].view.extents()));
  launch_over<4>({&keyed[destination], &keyed[source], &keyed[position], &numbers}, Unit::element,
                 list_entries, dst.axis, list(0));
  sort_by_place(list(2), list(0), dst.operand);

  Operand order = alongside[destination];
  order.view.axes.insert_at(0, Axis::plain(count, order.storage->size()));
  for (Operand& operand : alongside) operand.view.axes.insert_at(0, Axis::plain(count, 0));
  numbers.view = repeated_view({}, order.view.extents());
  numbers.view.axes[0] = Axis::plain(count, 1);
  launch_over<4>({&order, &alongside[destination], &alongside[source], &numbers}, Unit::element,
                 write_entries, list(2), accumulates);
  return true;
}

}  // namespace tilewise::cuda
