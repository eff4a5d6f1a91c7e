// Moves runs of a few bytes that lie a few bytes apart, several to a vector: three columns of four,
// or one column into a wider matrix. A run may be rearranged within itself, as a 3x3 transpose is.

#include <algorithm>
#include <numeric>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy/repack_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/copy/units-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using Bytes = hn::ScalableTag<std::uint8_t>;
using Words = hn::ScalableTag<std::uint32_t>;
constexpr int vector_bytes = max_lanes<std::uint8_t>;

int64_t runs_per_vector(const Loop& runs) { return vector_bytes / std::max(runs.dst, runs.src); }

/// Highway 1.0.3 permutes a whole vector only in 32-bit words. So each of the `Parts` parts of a
/// destination word is fetched by a permute of its own, then put in place by a byte shuffle.
/// The tables are a mask of the bytes to write, then the two for each part.
template <int Parts, bool Masked>
class Repack : public Sized {
 public:
  explicit Repack(const Step& step)
      : Sized(step),
        sources_(step.src_rows.data()),
        runs_(step.packed),
        batch_(runs_per_vector(step.packed)) {
    const std::uint8_t* table = step.tables.data();
    written_ = hn::MaskFromVec(load_vector(Bytes(), table));
    for (int part = 0; part < Parts; ++part) {
      words_[part] = hn::IndicesFromVec(Words(), load_vector(Words(), table += vector_bytes));
      bytes_[part] = load_vector(Bytes(), table += vector_bytes);
    }
  }

  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    // A whole vector must end within the last run, on each side where it is not masked.
    const int64_t closest = Masked ? runs_.src : std::min(runs_.dst, runs_.src);
    const int64_t spanned = std::max(batch_, (vector_bytes - length + closest - 1) / closest + 1);
    int64_t i = 0;
    for (; i + spanned <= runs_.count; i += batch_) {
      const auto moved = permute(load_vector(Words(), from + i * runs_.src));
      auto* const out = reinterpret_cast<std::uint8_t*>(to + i * runs_.dst);
      if constexpr (Masked) {
        hn::BlendedStore(moved, written_, Bytes(), out);
      } else {
        hn::StoreU(moved, Bytes(), out);
      }
    }
    constexpr int part = 4 / Parts;
    for (; i < runs_.count; ++i) {
      for (int64_t at = 0; at < length; at += part) {
        std::memcpy(to + i * runs_.dst + at, from + i * runs_.src + sources_[at], part);
      }
    }
  }

 private:
  HWY_INLINE hn::Vec<Bytes> permute(hn::Vec<Words> source) const {
    auto moved = hn::Zero(Bytes());
    for (int part = 0; part < Parts; ++part) {
      const auto words = hn::BitCast(Bytes(), hn::TableLookupLanes(source, words_[part]));
      moved = hn::Or(moved, Parts == 1 ? words : hn::TableLookupBytesOr0(words, bytes_[part]));
    }
    return moved;
  }

  const int64_t* sources_;
  Loop runs_;
  int64_t batch_;
  hn::Mask<Bytes> written_;
  decltype(hn::IndicesFromVec(Words(), hn::Zero(Words()))) words_[Parts];
  hn::Vec<Bytes> bytes_[Parts];
};

std::vector<std::uint8_t> repack_tables(std::span<const int64_t> sources, const Loop& runs,
                                        int parts) {
  std::vector<std::uint8_t> tables((1 + 2 * parts) * vector_bytes, 0);
  for (int part = 0; part < parts; ++part) {
    std::fill_n(&tables[(2 + 2 * part) * vector_bytes], vector_bytes, 0x80);  // Gives zero.
  }
  for (int64_t run = 0; run < runs_per_vector(runs); ++run) {
    for (int64_t byte = 0; byte < std::ssize(sources); ++byte) {
      const int64_t to = run * runs.dst + byte;
      const int64_t from = run * runs.src + sources[byte];
      const int64_t table = (1 + 2 * (to % 4 * parts / 4)) * vector_bytes;
      tables[to] = 0xFF;
      store(&tables[table + to / 4 * 4], static_cast<std::uint32_t>(from / 4));
      tables[table + vector_bytes + to] = static_cast<std::uint8_t>(to % 16 / 4 * 4 + from % 4);
    }
  }
  return tables;
}

template <bool Masked>
Kernel repack_kernel(int parts) {
  if (parts == 1) return for_each_unit<Repack<1, Masked>>;
  return parts == 2 ? for_each_unit<Repack<2, Masked>> : for_each_unit<Repack<4, Masked>>;
}

}  // namespace

bool select_repack(Step& step, const std::vector<int64_t>& sources, const Loop& runs) {
  const int64_t bytes = std::ssize(sources);
  const int64_t spanned = std::ranges::max(sources) + 1;
  const bool masked = runs.dst > bytes;
  if (runs.dst < bytes || runs.src < spanned || spanned < bytes || (masked && !has_byte_masks))
    return false;
  int64_t pieces = 0;
  int64_t unit = std::gcd(std::gcd(bytes, 4), std::gcd(runs.dst, runs.src));
  for (int64_t i = 0; i < bytes; ++i) {
    if (i > 0 && sources[i] == sources[i - 1] + 1) continue;
    ++pieces;
    unit = std::gcd(unit, std::gcd(i, sources[i]));
  }
  const auto parts = static_cast<int>(4 / unit);
  if (runs_per_vector(runs) * pieces < std::max(2 * parts, 3) ||
      runs.count * std::min(runs.dst, runs.src) < 4 * vector_bytes) {
    return false;
  }
  step.kernel = masked ? repack_kernel<has_byte_masks>(parts) : repack_kernel<false>(parts);
  step.length = bytes;
  step.packed = runs;
  step.src_rows = sources;
  step.tables = repack_tables(sources, runs, parts);
  return true;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_repack);

bool set_repack_kernel(Step& step, const std::vector<int64_t>& sources, const Loop& runs) {
  return HWY_DYNAMIC_DISPATCH(select_repack)(step, sources, runs);
}

}  // namespace tilewise::cpu
#endif
