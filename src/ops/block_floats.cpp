#include "ops/block_floats.hpp"

#include "dispatch/crossing.hpp"
#include "layout/block_float.hpp"

namespace tilewise {
namespace {

/// Calls `visit(offset)` for each element of a view, in row-major order.
template <class Visit>
void for_each_offset(const View& view, int dim, int64_t offset, const Visit& visit) {
  if (dim == view.rank()) return visit(offset);
  for (int64_t i = 0; i < view.axes[dim].extent; ++i)
    for_each_offset(view, dim + 1, offset + view.axes[dim].offset(i), visit);
}

/// The bytes of whole matrices, as one axis of uint8.
Operand packed_bytes(const Tensor& packed) {
  View view = dense_view(Ints{static_cast<int64_t>(packed.nbytes())});
  view.base = static_cast<std::byte*>(packed.data()) - packed.storage()->data();
  return {*packed.storage(), uint8, view};
}

void merge_into_blocks(const Tensor& dst, const Operand& src) {
  const Tensor values =
      new_tensor("copy_", dst.shape().sizes(), float32, Layout::row_major(), Device::cpu());
  transfer(values, src);
  std::vector<std::pair<int64_t, float>> writes;
  writes.reserve(dst.numel());
  const auto* next = static_cast<const float*>(values.data());
  for_each_offset(dst.view(), 0, dst.view().base,
                  [&](int64_t offset) { writes.emplace_back(offset, *next++); });
  std::ranges::sort(writes, {}, &std::pair<int64_t, float>::first);
  const BlockCodec codec(dst.dtype(), *dst.storage());
  for (auto write = writes.begin(); write != writes.end();) {
    const int64_t start = write->first / block_size * block_size;
    const unsigned logical = logical_elements(*dst.storage()->packing, start);
    BlockCodec::Values block{};
    for (int i = 0; i < block_size; ++i)
      block[i] = (logical >> i & 1) != 0 ? codec.read(start + i) : 0;
    for (; write != writes.end() && write->first < start + block_size; ++write)
      block[write->first - start] = write->second;
    codec.write(start, block);
  }
}

/// Sets all bytes of whole matrices. Their padding becomes zero.
const Op pack_op(
    "pack", +[](const Tensor& dst, const Operand& src) {
      clear_packed(dst);
      merge_into_blocks(dst, src);
    });

/// The matrices of the storage that a view reaches into.
Tensor matrices_around(const Tensor& packed) {
  const Packing& stored = *packed.storage()->packing;
  const PaddedShape padded = stored.layout.pad({stored.rows, stored.columns});
  const auto [lowest, highest] = reach(packed.view());
  const int64_t first = lowest / padded.volume();
  const int64_t count = highest / padded.volume() - first + 1;
  View view = dense_corner({count, stored.rows, stored.columns}, {count, padded[0], padded[1]},
                           stored.layout);
  view.base += first * padded.volume();
  return packed.with_view(view);
}

/// Unpacked into the same tiles, the elements keep their offsets, so the view finds them there.
/// The blocks that it does not touch pack to the values that they had.
void write_by_repacking(const Tensor& matrices, View view, const Operand& src) {
  const Tensor values = new_contiguous("copy_", matrices.shape().sizes(), float32,
                                       matrices.layout(), matrices.device());
  transfer(values, matrices);
  view.base -= matrices.view().base;
  transfer({values, view}, src);
  pack_op(matrices, values);
}

}  // namespace

Tensor new_packed(std::string_view op, const Ints& sizes, DType dtype, Layout layout, Device device,
                  const Padding& padding) {
  checked_volume(op, sizes);
  const PaddedShape padded = layout.pad(sizes);
  auto storage = std::make_shared<Storage>(bytes_of(op, padded.volume(), dtype, layout), device);
  storage->packing = packing_of(sizes, layout, true);
  return Tensor::unchecked(std::move(storage), dtype, layout,
                           dense_corner(sizes, padded.sizes(), layout), {padding.value});
}

void clear_packed(const Tensor& packed) {
  const Operand bytes = packed_bytes(packed);
  transfer(bytes, Constant("fill_", 0, uint8).like(bytes.view));
}

bool has_whole_matrices(const Tensor& packed) {
  const Packing& stored = *packed.storage()->packing;
  const Packing own = packing_of(packed.shape().sizes(), packed.layout(), true);
  return packed.is_contiguous() && own.rows == stored.rows && own.columns == stored.columns &&
         (packed.numel() == 0 ||
          packed.view().base % stored.layout.pad({own.rows, own.columns}).volume() == 0);
}

bool copy_packed(const Tensor& dst, const Tensor& src) {
  const bool is_alike = is_packed(src) && dst.dtype() == src.dtype() &&
                        dst.layout() == src.layout() && dst.shape() == src.shape() &&
                        src.storage()->packing->is_clean && has_whole_matrices(src) &&
                        has_whole_matrices(dst);
  if (is_alike) transfer(packed_bytes(dst), packed_bytes(src));
  return is_alike;
}

void write_packed(const Tensor& dst, const Operand& src) {
  if (dst.numel() == 0) return;
  if (src.device() != dst.device()) return write_packed(dst, Moved(src, dst.device()).operand());
  if (has_whole_matrices(dst)) return pack_op(dst, src);
  // Merging one element takes about as long as repacking this many.
  constexpr int64_t merge_cost = 64;
  const Tensor matrices = matrices_around(dst);
  if (dst.device().is_host() && dst.numel() < matrices.numel() / merge_cost) {
    merge_into_blocks(dst, src);
  } else {
    write_by_repacking(matrices, dst.view(), src);
  }
}

void write_packed_padding(const Tensor& packed) {
  const auto value = packed.padding().value.as<float>();
  const BlockCodec codec(packed.dtype(), *packed.storage());
  for (int64_t start = 0; value != 0 && start < packed.padded_shape().volume();
       start += block_size) {
    const unsigned logical = logical_elements(*packed.storage()->packing, start);
    for (int i = std::popcount(logical); i < block_size; ++i)
      codec.write_beside(packed.view().base + start + i, value);
  }
}

Tensor repacked(const Tensor& result, DType dtype) {
  if (!is_floating_point(result.dtype())) return result;
  return result.to(is_block_float(dtype) && !result.layout().is_tiled() ? bfloat16 : dtype);
}

}  // namespace tilewise
