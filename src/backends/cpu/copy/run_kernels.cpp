// Kernels for runs: bytes that are contiguous on both sides.

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy/run_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/copy/units-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int vector_bytes = max_lanes<std::uint8_t>;

template <int Bytes>
HWY_INLINE void move(std::byte* to, const std::byte* from) {
  constexpr int part = std::min(Bytes, vector_bytes);
  const hn::CappedTag<std::uint8_t, part> d;
  for (int i = 0; i < Bytes; i += part) {
    if constexpr (Bytes < 16) {
      std::memcpy(to, from, Bytes);
    } else {
      store_vector(d, to + i, load_vector(d, from + i));
    }
  }
}

/// Moves from `Bytes` to `2 * Bytes` bytes as two blocks that may overlap.
template <int Bytes>
HWY_INLINE void move_ends(std::byte* to, const std::byte* from, int64_t length) {
  move<Bytes>(to, from);
  move<Bytes>(to + length - Bytes, from + length - Bytes);
}

/// Moves less than `2 * Bytes` bytes.
template <int Bytes = cache_line / 2>
HWY_INLINE void move_short(std::byte* to, const std::byte* from, int64_t length) {
  if (length >= Bytes) {
    move_ends<Bytes>(to, from, length);
  } else if constexpr (Bytes > 1) {
    move_short<Bytes / 2>(to, from, length);
  }
}

int64_t bytes_to_next_line(const std::byte* address) {
  return static_cast<int64_t>(-reinterpret_cast<std::uintptr_t>(address) % cache_line);
}

template <int Bytes>
struct ExactRun : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    move<Bytes>(to, from);
  }
};

template <int Bytes>
struct ShortRun : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    move_ends<Bytes>(to, from, length);
  }
};

struct LongRun : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    const int64_t last = length - cache_line;
    int64_t i = bytes_to_next_line(to);
    if (i > 0) move<cache_line>(to, from);
    for (; i < last; i += cache_line) move<cache_line>(to + i, from + i);
    move<cache_line>(to + last, from + last);
  }
};

HWY_INLINE void stream_line(std::byte* to, const std::byte* from, Lookahead& ahead) {
  const hn::ScalableTag<std::uint8_t> d;
  ahead.fetch_one();
  for (int64_t i = 0; i < cache_line; i += vector_bytes) {
    hn::Stream(load_vector(d, from + i), d, reinterpret_cast<std::uint8_t*>(to + i));
  }
}

struct StreamedLines : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& ahead) const {
    for (int64_t i = 0; i < length; i += cache_line) stream_line(to + i, from + i, ahead);
  }
};

/// Only whole lines are streamed: a partial streaming store costs a trip to memory and back.
struct StreamedRun : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& ahead) const {
    int64_t i = bytes_to_next_line(to);
    if (i > 0) move_short(to, from, i);
    for (; i + cache_line <= length; i += cache_line) stream_line(to + i, from + i, ahead);
    if (i < length) move_short(to + i, from + i, length - i);
  }
};

/// Each side is loaded whole, so the lanes that are not its own come from between the two.
template <int Bytes>
void splice(const Step& step, std::byte* dst, const std::byte* src, Lookahead& shared) {
  Lookahead ahead = shared;
  constexpr int part = std::min(Bytes, vector_bytes);
  const hn::CappedTag<std::uint8_t, part> d;
  const Loop inner = step.inner;
  const int64_t length = step.length;
  for (std::size_t k = 0; k < step.starts.size(); ++k) {
    const int64_t to_second = step.src_rows[k] - length - step.starts[k].src;
    for (int i = 0; i < Bytes; i += part) {
      const auto is_first = hn::FirstN(d, std::clamp<int64_t>(length - i, 0, part));
      std::byte* to = dst + step.starts[k].dst + i;
      const std::byte* from = src + step.starts[k].src + i;
#pragma GCC unroll 4
      for (int64_t left = inner.count; left > 0; --left, to += inner.dst, from += inner.src) {
        ahead.fetch_one();
        store_vector(
            d, to,
            hn::IfThenElse(is_first, load_vector(d, from), load_vector(d, from + to_second)));
      }
    }
  }
  shared.next = ahead.next;
}

template <int Bytes = 2 * cache_line>
Kernel select_up_to(int64_t bytes) {
  if constexpr (Bytes > 1) {
    if (bytes <= Bytes / 2) return select_up_to<Bytes / 2>(bytes);
    if (bytes < Bytes) return for_each_unit<ShortRun<Bytes / 2>>;
  }
  return for_each_unit<ExactRun<Bytes>, Bytes>;
}

}  // namespace

Kernel select_run(int64_t bytes) {
  return bytes > 2 * cache_line ? for_each_unit<LongRun> : select_up_to(bytes);
}

Kernel select_splice(int64_t bytes) {
  if (bytes == cache_line) return splice<cache_line>;
  return bytes == cache_line / 2 ? splice<cache_line / 2> : nullptr;
}

Kernel select_streaming(int64_t bytes, bool whole_lines) {
  if (!whole_lines) return for_each_unit<StreamedRun>;
  return bytes == cache_line ? for_each_unit<StreamedLines, cache_line>
                             : for_each_unit<StreamedLines>;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <hwy/cache_control.h>

namespace tilewise::cpu {

HWY_EXPORT(select_run);
HWY_EXPORT(select_splice);
HWY_EXPORT(select_streaming);

Kernel run_kernel(int64_t bytes) { return HWY_DYNAMIC_DISPATCH(select_run)(bytes); }
Kernel splice_kernel(int64_t bytes) { return HWY_DYNAMIC_DISPATCH(select_splice)(bytes); }
Kernel streaming_kernel(int64_t bytes, bool whole_lines) {
  return HWY_DYNAMIC_DISPATCH(select_streaming)(bytes, whole_lines);
}
void finish_streaming() { hwy::FlushStream(); }

}  // namespace tilewise::cpu
#endif
