#pragma once

// What the copy planner hands to the vector kernels. All offsets and strides are in bytes.

#include <tilewise/dtype.hpp>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace tilewise::cpu {

using std::int64_t;

struct Loop {
  int64_t count = 1;
  int64_t dst = 0;
  int64_t src = 0;
};

struct Start {
  int64_t dst;
  int64_t src;
};

/// Cache lines that the next chunk will read. Kernels that stream or splice ask for one with each
/// line that they write, which keeps reads in flight all the time.
struct Lookahead {
  const std::byte* base = nullptr;
  const int64_t* next = nullptr;
  const int64_t* end = nullptr;

  [[gnu::always_inline]] void fetch_one() {
    if (next < end) __builtin_prefetch(base + *next++);
  }
  void fetch(int64_t lines) {
    for (const int64_t* const stop = next + lines; next < stop;) __builtin_prefetch(base + *next++);
  }
};

inline Lookahead lookahead_of(const std::byte* base, const std::vector<int64_t>& lines) {
  return {.base = base, .next = lines.data(), .end = lines.data() + lines.size()};
}

/// How a kernel writes. Streaming stores bypass the caches, and need whole cache lines.
enum class Stores : std::uint8_t {
  cached,
  streaming,
  /// Streaming, to addresses that are known to start a cache line.
  streaming_aligned,
};

struct Step;
using Kernel = void (*)(const Step& step, std::byte* dst, const std::byte* src, Lookahead& ahead);
using Converter = void (*)(std::byte* dst, const std::byte* src, int64_t count);

/// One box of a chunk. The kernel moves one unit at each index of `inner` from each of `starts`.
struct Step {
  Kernel kernel = nullptr;
  /// Whether the kernel streams all or nearly all of what it writes.
  bool streams = false;
  /// The size of a unit: bytes for a run, elements for a cast, a gather or an interleave.
  int64_t length = 0;
  Loop inner;
  std::vector<Start> starts;
  /// Where each row begins on a side whose rows are contiguous but not next to each other.
  std::vector<int64_t> dst_rows;
  std::vector<int64_t> src_rows;
  Converter convert = nullptr;
  /// The strides between the short runs that are repacked, and the tables that do it.
  Loop packed;
  std::vector<std::uint8_t> tables;
};

// Each of these gives the kernel for the instruction set in use, or null if none fits. `width` is
// the bytes of an element: 1, 2, 4 or 8.

/// Copies runs of `bytes`.
Kernel run_kernel(int64_t bytes);
/// Fills runs of `bytes` from two places each: `length` bytes from the start, and the rest from the
/// one of `src_rows` that goes with it.
Kernel splice_kernel(int64_t bytes);
/// Copies runs with stores that bypass the caches. Call `finish_streaming` before returning.
Kernel streaming_kernel(int64_t bytes, bool whole_lines);
void finish_streaming();
/// Fills runs of `length` elements from a source that moves `step` elements for each.
Kernel gather_kernel(int width, int64_t length, int64_t step);
/// Writes element `x` of `src_rows[y]` to element `y` of `dst_rows[x]`. `side` is the smaller of
/// the two counts of rows.
Kernel transpose_kernel(int width, int64_t side);
/// Zips a few `src_rows` of `length` elements into one run, or unzips one into `dst_rows`.
Kernel zip_kernel(int width, int64_t length, int64_t rows);
Kernel unzip_kernel(int width, int64_t length, int64_t rows);

/// Makes `step` move `runs` several to a vector, if they lie close enough. `sources` has the offset
/// that each byte of a run comes from.
bool set_repack_kernel(Step& step, const std::vector<int64_t>& sources, const Loop& runs);

/// Casts one run.
Converter converter(DType to, DType from);
/// Casts runs of `length` elements, for the pairs of dtypes that are worth a kernel of their own.
Kernel fused_cast_kernel(DType to, DType from, int64_t length);
/// Calls the step's converter on each run.
Kernel converter_kernel();

}  // namespace tilewise::cpu
