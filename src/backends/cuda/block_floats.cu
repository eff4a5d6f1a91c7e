#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"
#include "core/dtype_kinds.hpp"
#include "layout/block_float.hpp"

namespace tilewise::cuda {
namespace {

__global__ void decode(const __grid_constant__ Walk<2> walk,
                       const __grid_constant__ Buffers<2> buffers, BlockCodec codec) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  const Span from = buffers.at(1, walk, unit);
  write(buffers.at(0, walk, unit), lanes_of([&](int i) {
          return codec.read(from.offset + (i < from.count ? i * from.stride : 0));
        }));
}

/// A thread takes a block. `values` is the first, of floats that lie in the same tiles.
__global__ void encode(Span values, BlockCodec codec, int64_t start, int64_t count) {
  const int64_t offset = wide_thread_number() * block_size;
  if (offset >= count) return;
  values.offset += offset;
  const Lanes<float> low = read(values);
  values.offset += lane_count;
  const Lanes<float> halves[]{low, read(values)};
  uint32_t shared = 0;
#pragma unroll
  for (int i = 0; i < block_size; ++i)
    shared = std::max(shared, BlockCodec::exponent_of(halves[i / lane_count][i % lane_count]));
  std::uint64_t words[2]{};
#pragma unroll
  for (int i = 0; i < block_size; ++i) {
    words[i / lane_count] |=
        std::uint64_t{codec.encode(halves[i / lane_count][i % lane_count], shared)}
        << i % lane_count * (codec.magnitude_bits() + 1);
  }
  *codec.exponent(start + offset) = static_cast<std::byte>(shared);
  std::byte* const codes = codec.code(start + offset);
  store(codes, codec.has_nibbles() ? words[0] | words[1] << 32 : words[0]);
  if (!codec.has_nibbles()) store(codes + 8, words[1]);
  if ((offset & (codec.tile_elements() - 1)) == 0) codec.clear_gap(start + offset);
}

}  // namespace

void unpack(const Operand& dst, const Operand& src) {
  if (!is_narrow_float(dst.dtype)) return copy_one(dst, *Scratch(src, bfloat16));
  launch_over<2>({&dst, &src}, Unit::lanes, decode, BlockCodec(src.dtype, *src.storage));
}

bool pack(const Tensor& dst, const Operand& src) {
  const int64_t count = dst.padded_shape().volume();
  const bool has_padding = count != dst.numel();
  std::optional<Scratch> staged;
  Operand values = src;
  if (has_padding || !is_narrow_float(src.dtype) || src.view.axes != dst.view().axes) {
    const Operand& all =
        *staged.emplace(Ints{count}, src.dtype == bfloat16 ? bfloat16 : float32, dst.device());
    if (has_padding) fill_with_zeros(all);
    values = {*all.storage, all.dtype, {0, dst.view().axes}};
    copy_one(values, src);
  }
  launch(Grid::covering(dst.device(), count / block_size), encode,
         {values.storage->data(), values.view.base, 1, lane_count, values.dtype},
         BlockCodec(dst.dtype(), *dst.storage()), dst.view().base, count);
  return true;
}

}  // namespace tilewise::cuda
