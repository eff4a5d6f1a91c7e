// The arithmetic is that of `BlockCodec`, a vector at a time. Nibbles are widened to the codes of
// bfloat8_b, which then mean the same.

#include "backends/cpu/blocks/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/blocks/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using math::Ints32;
using math::V;
using std::int8_t;
using std::uint8_t;

constexpr int block_vectors = block_size / float_lanes;
constexpr int face_elements = block_size * block_size;
constexpr int most_tile_elements = 4 * face_elements;

/// `count` codes of a byte each, from `offset` on in one tile: where they are, or in `room`.
HWY_INLINE const std::byte* byte_codes(const BlockCodec& codec, int64_t offset, int64_t count,
                                       std::byte* room) {
  const std::byte* const codes = codec.code(offset);
  if (!codec.has_nibbles()) return codes;
  int64_t i = 0;
  const auto widen = [&](auto d) TILEWISE_LAMBDA {
    for (const int64_t step = hn::Lanes(d); i + step <= count / 2; i += step) {
      const auto pairs =
          hn::PromoteTo(d, load_vector(hn::Rebind<uint8_t, decltype(d)>(), codes + i));
      store_vector(d, room + 2 * i,
                   hn::OrAnd(hn::And(hn::ShiftLeft<4>(pairs), hn::Set(d, 0x00F0)),
                             hn::ShiftLeft<8>(pairs), hn::Set(d, 0xF000)));
    }
  };
  widen(hn::ScalableTag<std::uint16_t>());
  widen(hn::FixedTag<std::uint16_t, 8>());
  return room;
}

HWY_INLINE auto load_codes(const std::byte* codes) {
  return hn::PromoteTo(Ints32(), load_vector(hn::Rebind<int8_t, Ints32>(), codes));
}

HWY_INLINE V decoded(const std::byte* codes, std::byte exponent) {
  const Ints32 d;
  const auto code = load_codes(codes);
  const auto magnitude = hn::And(code, hn::Set(d, 0x7F));
  const auto bits = math::bits_of(hn::ConvertTo(Floats(), magnitude)) +
                    hn::Set(d, (static_cast<int>(exponent) - 133) * (1 << 23));
  const auto kept = hn::IfThenZeroElse(magnitude == hn::Zero(d), hn::Max(bits, hn::Zero(d)));
  return math::from_bits(
      hn::OrAnd(kept, code, hn::Set(d, std::numeric_limits<std::int32_t>::min())));
}

/// The values are exact in bfloat16, so nothing is rounded.
template <class T>
HWY_INLINE void store_decoded(std::byte* to, V values) {
  if constexpr (sizeof(T) == 2) {
    const hn::Rebind<std::uint16_t, Floats> halves;
    const hn::RebindToUnsigned<Floats> words;
    const auto high =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7FC0),
                       hn::ShiftRight<16>(hn::BitCast(words, values)));
    store_vector(halves, to, hn::TruncateTo(halves, high));
  } else {
    store_vector(Floats(), to, values);
  }
}

template <class T>
void decode_runs(const BlockCodec& shared, int64_t base, std::span<const Segment> runs,
                 std::byte* out) {
  const BlockCodec codec = shared;
  HWY_ALIGN std::byte room[most_tile_elements];
  for (const Segment& run : runs) {
    int64_t offset = base + run.at[0];
    std::byte* to = out + run.at[1];
    if (run.lanes == block_size && offset % block_size == 0) {
      __builtin_prefetch(to + 4 * block_size * sizeof(T), 1);
      const std::byte exponent = *codec.exponent(offset);
      const std::byte* const codes = byte_codes(codec, offset, block_size, room);
      for (int i = 0; i < block_size; i += float_lanes)
        store_decoded<T>(to + i * sizeof(T), decoded(codes + i, exponent));
      continue;
    }
    for (const int64_t end = offset + run.lanes; offset < end;) {
      const int64_t in_tile = codec.tile_elements() - (offset & (codec.tile_elements() - 1));
      const int64_t count =
          offset % block_size == 0 ? std::min(end - offset, in_tile) / block_size * block_size : 0;
      if (count == 0) {
        store(to, cast<T>(codec.read(offset++)));
        to += sizeof(T);
        continue;
      }
      const std::byte* const exponents = codec.exponent(offset);
      const std::byte* const codes = byte_codes(codec, offset, count, room);
      for (int64_t i = 0; i < count; i += float_lanes, to += float_lanes * sizeof(T)) {
        store_decoded<T>(to, decoded(codes + i, exponents[i / block_size]));
      }
      offset += count;
    }
  }
}

void decode(const BlockCodec& codec, int64_t base, std::span<const Segment> runs, std::byte* out,
            DType dtype) {
  (dtype == bfloat16 ? decode_runs<BFloat16> : decode_runs<float>)(codec, base, runs, out);
}

/// Each lane gets the largest of its block, or of its vector if that is shorter.
template <class D>
HWY_INLINE hn::Vec<D> largest_of_block(D d, hn::Vec<D> x) {
  x = hn::Max(x, hn::Reverse2(d, x));
  x = hn::Max(x, hn::Reverse4(d, x));
  x = hn::Max(x, hn::Reverse8(d, x));
#if HWY_MAX_BYTES > 16
  x = hn::Max(x, hn::SwapAdjacentBlocks(x));
#endif
  return x;
}

template <class D>
HWY_INLINE hn::Vec<D> shifted_right([[maybe_unused]] D d, hn::Vec<D> x, hn::Vec<D> shift) {
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3
  // These have no such shift of 16-bit lanes, and Highway 1.0's stand-in does not compile for
  // SSSE3.
  const hn::RepartitionToWide<D> wide;
  const auto pairs = hn::BitCast(wide, x);
  const auto shifts = hn::BitCast(wide, shift);
  const auto low = hn::Set(wide, 0xFFFF);
  return hn::BitCast(d, hn::Or(hn::And(pairs, low) >> hn::And(shifts, low),
                               hn::AndNot(low, pairs >> hn::ShiftRight<16>(shifts))));
#else
  return x >> shift;
#endif
}

/// The high and the low halves of values, whose two runs are at `first` and `second`.
template <class T, class D>
HWY_INLINE void load_halves(D d, const std::byte* first, const std::byte* second, hn::Vec<D>& high,
                            hn::Vec<D>& low) {
  if constexpr (sizeof(T) == 2) {
    const hn::Half<D> half;
    high = hn::Combine(d, load_vector(half, second), load_vector(half, first));
    low = hn::Zero(d);
  } else {
    high = hn::ConcatOdd(d, load_vector(d, second), load_vector(d, first));
    low = hn::ConcatEven(d, load_vector(d, second), load_vector(d, first));
  }
}

/// Encodes one block, or two if a vector has room. It works on 16 bits of each mantissa, and keeps
/// only whether those below them are zero once they are aligned.
template <class T, int Bits, class D>
HWY_INLINE void encode_blocks(D d, const std::byte* values, const int64_t* places,
                              std::byte* exponents, std::byte* codes) {
  constexpr int lanes = hn::MaxLanes(D());
  constexpr int vectors = std::max(block_size / lanes, 1);
  const auto all = [&](int value) TILEWISE_LAMBDA { return hn::Set(d, value); };
  hn::Vec<D> high[vectors];
  hn::Vec<D> low[vectors];
  hn::Vec<D> own[vectors];
  auto largest = hn::Zero(d);
  unrolled<vectors>([&](int v) TILEWISE_LAMBDA {
    const std::byte* const first = values + places[0] + v * lanes * sizeof(T);
    load_halves<T>(d, first,
                   lanes > block_size ? values + places[1] : first + lanes / 2 * sizeof(T), high[v],
                   low[v]);
    own[v] = hn::ShiftRight<8>(high[v] + high[v]);
    largest = hn::Max(largest, own[v]);
  });
  largest = largest_of_block(d, largest);
  exponents[0] = static_cast<std::byte>(hn::GetLane(largest));
  if constexpr (lanes > block_size)
    exponents[1] = static_cast<std::byte>(hn::GetLane(hn::UpperHalf(hn::Half<D>(), largest)));
  constexpr int dropped = 16 - Bits;
  unrolled<vectors>([&](int v) TILEWISE_LAMBDA {
    const auto shift = hn::Min(largest - own[v], all(15));
    auto aligned = shifted_right(
        d, hn::Or3(hn::ShiftLeft<8>(high[v]), hn::ShiftRight<8>(low[v]), all(0x8000)), shift);
    if constexpr (sizeof(T) == 4)
      aligned = hn::Or(aligned, hn::Min(hn::ShiftLeft<8>(shifted_right(d, low[v], shift)), all(1)));
    const auto odd = hn::And(hn::ShiftRight<dropped>(aligned), all(1));
    const auto rounded =
        hn::ShiftRight<dropped>(hn::SaturatedAdd(aligned, odd + all((1 << (dropped - 1)) - 1)));
    const auto code = hn::OrAnd(rounded, hn::ShiftRight<15 - Bits>(high[v]), all(1 << Bits));
    const hn::Rebind<uint8_t, D> bytes;
    store_vector(
        bytes, codes + v * lanes,
        hn::TruncateTo(bytes, hn::IfThenZeroElse(hn::Min(rounded, own[v]) == hn::Zero(d), code)));
  });
}

template <class T, int Bits>
void encode_tiles(const BlockCodec& codec, int64_t offset, const TileRun& run) {
  const int64_t count = codec.tile_elements();
  auto [values, tiles, step, places] = run;
  HWY_ALIGN std::byte room[most_tile_elements];
  for (; tiles > 0; --tiles, offset += count, values += step) {
    std::byte* const exponents = codec.exponent(offset);
    std::byte* const codes = codec.code(offset);
    if (count < face_elements) codec.clear_gap(offset);
    int64_t block = 0;
    const auto encode_with = [&](auto d) TILEWISE_LAMBDA {
      constexpr int64_t blocks = hn::MaxLanes(d) > block_size ? 2 : 1;
      for (; (block + blocks) * block_size <= count; block += blocks) {
        for (int i = 0; i < blocks; ++i) __builtin_prefetch(values + places[block + i] + 2 * step);
        encode_blocks<T, Bits>(d, values, places + block, exponents + block,
                               (Bits == 3 ? room : codes) + block * block_size);
      }
    };
    encode_with(hn::ScalableTag<std::uint16_t>());
    encode_with(hn::CappedTag<std::uint16_t, block_size>());
    int64_t i = 0;
    const auto narrow_pairs = [&](auto d) TILEWISE_LAMBDA {
      const hn::Rebind<uint8_t, decltype(d)> bytes;
      for (const int64_t step = hn::Lanes(d); Bits == 3 && i + step <= count / 2; i += step) {
        const auto pairs = load_vector(d, room + 2 * i);
        store_vector(bytes, codes + i,
                     hn::TruncateTo(bytes, hn::Or(pairs, hn::ShiftRight<4>(pairs))));
      }
    };
    narrow_pairs(hn::ScalableTag<std::uint16_t>());
    narrow_pairs(hn::FixedTag<std::uint16_t, 8>());
  }
}

void encode(const BlockCodec& codec, int64_t offset, const TileRun& run, DType dtype) {
  const auto of_halves =
      codec.has_nibbles() ? encode_tiles<BFloat16, 3> : encode_tiles<BFloat16, 7>;
  const auto of_floats = codec.has_nibbles() ? encode_tiles<float, 3> : encode_tiles<float, 7>;
  (dtype == bfloat16 ? of_halves : of_floats)(codec, offset, run);
}

/// A face as signed integers, and a scale for each of its blocks.
struct Face {
  /// Returns false if a value is not such a product: near the smallest or the largest exponent.
  HWY_INLINE bool load(const BlockCodec& codec, int64_t offset) {
    const std::byte* const codes = byte_codes(codec, offset, face_elements, numbers);
    for (int line = 0; line < (codec.has_nibbles() ? 3 : 5); ++line)
      __builtin_prefetch(codec.code(offset) + 4 * codec.tile_bytes() + 64 * (line - 1));
    const hn::ScalableTag<int8_t> d8;
    for (int i = 0; i < face_elements; i += HWY_MAX_BYTES) {
      const auto code = load_vector(d8, codes + i);
      store_vector(d8, numbers + i,
                   hn::IfThenElse(code < hn::Zero(d8), hn::Set(d8, -128) - code, code));
    }
    const Ints32 d;
    bool plain = true;
    unrolled<block_vectors>([&](int v) TILEWISE_LAMBDA {
      const auto exponents = hn::PromoteTo(
          d, load_vector(hn::Rebind<uint8_t, Ints32>(), codec.exponent(offset) + v * float_lanes));
      plain &= hn::AllFalse(d, hn::Or(hn::And(exponents > hn::Zero(d), exponents < hn::Set(d, 7)),
                                      exponents == hn::Set(d, 255)));
      hn::Store(math::from_bits(hn::ShiftLeft<23>(hn::Max(exponents - hn::Set(d, 6), hn::Zero(d)))),
                Floats(), scales + v * float_lanes);
    });
    return plain;
  }
  HWY_INLINE V at(int block, int v) const {
    return hn::ConvertTo(Floats(), load_codes(numbers + block * block_size + v * float_lanes));
  }

  HWY_ALIGN std::byte numbers[face_elements];
  HWY_ALIGN float scales[block_size];
};

/// Adds the terms of the face at (`k`, `column`), one element at a time.
void add_exactly(const FaceProduct& it, int64_t k, int64_t column) {
  for (int64_t i = k; i < std::min(k + block_size, it.down.extent); ++i) {
    for (int64_t j = column; j < std::min(column + block_size, it.across.extent); ++j) {
      const float value = it.codec.read(it.base + it.down.offset(i) + it.across.offset(j));
      for (int64_t r = 0; r < it.rows; ++r)
        it.c[r * it.c_stride + j] += it.a[r * it.a_stride + i] * value;
    }
  }
}

/// Blocks lie along the rows of `b`, so a block's scale goes with the factor from `a`.
void multiply_rows(const FaceProduct& shared) {
  const FaceProduct it = shared;
  Face face;
  HWY_ALIGN float factors[block_size];
  // A tile at a time, which is the order of memory.
  for (int64_t top = 0; top < it.down.extent; top += 2 * block_size) {
    for (int64_t column = 0; column < it.across.extent; column += block_size) {
      for (int64_t k = top; k < std::min(top + 2 * block_size, it.down.extent); k += block_size) {
        if (!face.load(it.codec, it.base + it.down.offset(k) + it.across.offset(column))) {
          add_exactly(it, k, column);
          continue;
        }
        for (int64_t r = 0; r < it.rows; ++r) {
          unrolled<block_vectors>([&](int v) TILEWISE_LAMBDA {
            hn::Store(hn::LoadU(Floats(), it.a + r * it.a_stride + k + v * float_lanes) *
                          hn::Load(Floats(), face.scales + v * float_lanes),
                      Floats(), factors + v * float_lanes);
          });
          const float* const scaled = opaque(+factors);
          const Face& numbers = *opaque(&face);
          unrolled<block_vectors>([&](int v) TILEWISE_LAMBDA {
            float* const to = it.c + r * it.c_stride + column + v * float_lanes;
            V sums[4] = {splat(0), splat(0), splat(0), splat(0)};
            unrolled<block_size>([&](int i) TILEWISE_LAMBDA {
              sums[i % 4] = hn::MulAdd(splat(scaled[i]), numbers.at(i, v), sums[i % 4]);
            });
            hn::StoreU(hn::LoadU(Floats(), to) + ((sums[0] + sums[1]) + (sums[2] + sums[3])),
                       Floats(), to);
          });
        }
      }
    }
  }
}

/// Blocks lie along the columns of `b`, which each have a vector of sums.
void multiply_columns(const FaceProduct& shared) {
  const FaceProduct it = shared;
  Face face;
  for (int64_t left = 0; left < it.across.extent; left += 2 * block_size) {
    const int64_t count = std::min<int64_t>(2 * block_size, it.across.extent - left);
    V sums[most_face_rows][2 * block_size];
    for (int64_t r = 0; r < it.rows; ++r) std::fill_n(sums[r], 2 * block_size, splat(0));
    for (int64_t k = 0; k < it.down.extent; k += block_size) {
      for (int64_t half = 0; half < count; half += block_size) {
        if (!face.load(it.codec, it.base + it.down.offset(k) + it.across.offset(left + half))) {
          add_exactly(it, k, left + half);
          continue;
        }
        for (int64_t r = 0; r < it.rows; ++r) {
          const Face& numbers = *opaque(&face);
          V factors[block_vectors];
          unrolled<block_vectors>([&](int v) TILEWISE_LAMBDA {
            factors[v] = hn::LoadU(Floats(), it.a + r * it.a_stride + k + v * float_lanes);
          });
          unrolled<block_size>([&](int i) TILEWISE_LAMBDA {
            V terms = factors[0] * numbers.at(i, 0);
            unrolled<block_vectors - 1>([&](int v) TILEWISE_LAMBDA {
              terms = hn::MulAdd(factors[v + 1], numbers.at(i, v + 1), terms);
            });
            sums[r][half + i] = hn::MulAdd(terms, splat(numbers.scales[i]), sums[r][half + i]);
          });
        }
      }
    }
    for (int64_t r = 0; r < it.rows; ++r) {
      for (int64_t i = 0; i < count; ++i)
        it.c[r * it.c_stride + left + i] += hn::GetLane(hn::SumOfLanes(Floats(), sums[r][i]));
    }
  }
}

void multiply(const FaceProduct& product) {
  for (int64_t r = 0; r < product.rows; ++r)
    std::fill_n(product.c + r * product.c_stride, product.c_stride, 0);
  product.across.offset(1) - product.across.offset(0) == 1 ? multiply_rows(product)
                                                           : multiply_columns(product);
}

}  // namespace

BlockKernels select_blocks() { return {decode, encode, multiply}; }

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_blocks);

BlockKernels block_kernels() { return HWY_DYNAMIC_DISPATCH(select_blocks)(); }

}  // namespace tilewise::cpu
#endif
