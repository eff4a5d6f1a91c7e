#include "io/tensorbin.hpp"

#include <tilewise/borrow.hpp>
#include <tilewise/files.hpp>
#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "io/sections.hpp"
#include "layout/block_float.hpp"
#include "ops/block_floats.hpp"
#include "tensorbin_generated.h"

namespace tilewise {
namespace {

using io::reject;
using Words = std::vector<std::uint32_t>;

constexpr std::pair<std::uint8_t, DType> dtype_codes[]{{0, bfloat16},  {1, float32},   {2, uint32},
                                                       {3, bfloat8_b}, {4, bfloat4_b}, {5, uint8},
                                                       {6, uint16},    {7, int32},     {8, int8}};

const tensorbin::Range& range_of(const tensorbin::Header& header) {
  if (header.shards() == nullptr || header.shards()->size() == 0) reject("it has no data");
  const tensorbin::Range* first = nullptr;
  for (const tensorbin::Shard* shard : *header.shards()) {
    const tensorbin::Range* const range = shard->bytes_as_Range();
    if (range == nullptr) reject("its data is stored elsewhere");
    if (first == nullptr) first = range;
    if (range->offset() != first->offset())
      reject("it is spread over a mesh of {} devices; gather it before it is dumped",
             header.shards()->size());
  }
  return *first;
}

Layout layout_of(const tensorbin::Storage& storage) {
  if (storage.pages_as_RowMajor() != nullptr) return Layout::row_major();
  const tensorbin::Tiled* const tiled = storage.pages_as_Tiled();
  if (tiled == nullptr || tiled->tile() == nullptr) reject("it has no layout");
  return Layout::tile(tiled->tile()->height(), tiled->tile()->width(), tiled->tile()->transposed());
}

Tensor read(const io::Mapping& file) {
  const io::Sections sections(file);
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(sections.header.data());
  if (flatbuffers::Verifier verifier(bytes, sections.header.size());
      !tensorbin::VerifyHeaderBuffer(verifier))
    reject("its header is damaged");
  const tensorbin::Header& header = *tensorbin::GetHeader(bytes);
  if (header.spec() == nullptr || header.spec()->shape() == nullptr ||
      header.spec()->storage() == nullptr)
    reject("its header describes no tensor");
  const tensorbin::Storage& storage = *header.spec()->storage();
  const auto* const known =
      std::ranges::find(dtype_codes, storage.dtype(), &std::pair<std::uint8_t, DType>::first);
  if (known == std::end(dtype_codes))
    reject("it has dtype number {}, which Tilewise lacks", storage.dtype());
  const Layout layout = layout_of(storage);
  Ints sizes;
  for (const std::uint32_t size : *header.spec()->shape()) sizes.push_back(size);
  const Shape shape(sizes);

  // The alignment may pad the last two dims beyond what the layout needs.
  const PaddedShape usual = layout.pad(shape);
  Ints padded = usual.sizes();
  const std::size_t aligned = storage.alignment() != nullptr ? storage.alignment()->size() : 0;
  for (std::size_t back = 1; back <= std::min<std::size_t>(aligned, 2); ++back) {
    if (padded.size() < back) padded.insert_at(0, 1);
    int64_t& size = padded[padded.size() - back];
    size = round_up(size, std::max(1U, storage.alignment()->Get(aligned - back)));
  }
  if (layout.pad(padded).sizes() != padded)
    reject("it is padded to {}, which is not whole tiles of {}", text(padded), text(layout));
  const tensorbin::Range& range = range_of(header);
  if (range.offset() > sections.data.size() ||
      range.size() > sections.data.size() - range.offset()) {
    reject("it is cut short: its tensor has {} bytes from byte {} of the data, which has {}",
           range.size(), range.offset(), sections.data.size());
  }
  const std::span<std::byte> part = sections.data.subspan(range.offset(), range.size());
  Tensor tensor = from_bytes(part, padded == usual.sizes() ? shape : Shape(padded), known->second,
                             layout, Access::exclusive, file.owner_of(part));
  if (padded == usual.sizes()) return tensor;
  const Tensor corner = tensor.with_view(dense_corner(sizes, padded, layout));
  const bool to_tile =
      !layout.is_tiled() && tensor.numel() > 0 && padded == Layout::tile().pad(shape).sizes();
  return to_tile ? pad_to_tile(corner, select(flatten(tensor), 0, -1).item()) : corner;
}

/// A part at a time where padding has to be written, or a view gathered. Returns where it ends.
int64_t write_data(const io::AtomicFile& file, int64_t position, const Tensor& tensor,
                   const Padding& padding) {
  const Tensor padded =
      Tensor::unchecked(tensor.storage(), tensor.dtype(), tensor.layout(), tensor.view(), padding);
  const std::size_t size = padded.nbytes();
  const bool is_whole =
      is_packed(tensor)
          ? has_whole_matrices(tensor) && tensor.storage()->packing->is_clean &&
                !padding.value.as<bool>()
          : tensor.is_contiguous() && padded.padded_shape().volume() == tensor.numel();
  if ((is_whole && tensor.device().is_host()) || size == 0) {
    file.write_ahead(position, {static_cast<const std::byte*>(tensor.data()), size});
    return position + size;
  }
  const int64_t unit = tensor.ndim() == 2 ? Layout::default_tile_size : 1;
  if (size > 4 * mib && tensor.ndim() > 1 && (tensor.shape()[0] > unit || tensor.ndim() > 2)) {
    const int64_t half = round_up(ceil_div(tensor.shape()[0], 2), unit);
    for (const Tensor& part : half < tensor.shape()[0] ? split(tensor, half) : unbind(tensor))
      position = write_data(file, position, part, padding);
    return position;
  }
  const Storage buffer(size);
  padded.write_bytes({buffer.data(), size});
  file.write_ahead(position, {buffer.data(), size});
  return position + size;
}

}  // namespace

std::string io::tensorbin_header(const Tensor& tensor) {
  const auto* const known =
      std::ranges::find(dtype_codes, tensor.dtype(), &std::pair<std::uint8_t, DType>::second);
  if (known == std::end(dtype_codes)) {
    fail<TypeError>("save",
                    "TT-NN has no {}; convert to bfloat16, float32, a block float, int8, int32, "
                    "uint8, uint16 or uint32",
                    name(tensor.dtype()));
  }
  if (std::ranges::any_of(tensor.shape(), [](int64_t size) { return size >> 32 != 0; })) {
    fail("save", "TT-NN's sizes have 32 bits, which shape {} exceeds", text(tensor.shape()));
  }
  using namespace tensorbin;
  flatbuffers::FlatBufferBuilder to;
  const auto numbers = [&](const Words& values) { return CreateNumbersDirect(to, &values); };
  const Layout layout = tensor.layout();
  const Layout unit = tensor.padding().to_tile ? Layout::tile() : layout;
  const Words alignment = unit.is_tiled() ? Words{static_cast<unsigned>(unit.tile_height()),
                                                  static_cast<unsigned>(unit.tile_width())}
                                          : Words{1};
  const auto pages = layout.is_tiled()
                         ? CreateTiled(to, CreateTile(to, layout.tile_height(), layout.tile_width(),
                                                      layout.is_transposed()))
                               .Union()
                         : CreateRowMajor(to).Union();
  const auto storage =
      CreateStorageDirect(to, known->first, layout.is_tiled() ? Pages_Tiled : Pages_RowMajor, pages,
                          CreateMemory(to), &alignment);
  const Words shape(tensor.shape().begin(), tensor.shape().end());
  const auto spec = CreateSpecDirect(to, &shape, storage);
  // One shard, which is replicated over a mesh of one device.
  const auto range = to.CreateStruct(Range(0, tensor.nbytes())).Union();
  const std::vector shards{CreateShard(to, Bytes_Range, range, numbers({0, 0}))};
  const std::vector placements{CreatePlacement(to, 0, -1)};
  const std::vector places{numbers({0, 0})};
  const auto topology = CreateTopologyDirect(to, numbers({1}), &placements, &places);
  to.Finish(CreateHeaderDirect(to, spec, numbers({1, 1}), &shards, topology));
  return {reinterpret_cast<const char*>(to.GetBufferPointer()), to.GetSize()};
}

void io::write_tensorbin_data(const AtomicFile& file, int64_t position, const Tensor& tensor) {
  write_data(file, position, tensor.detach(), tensor.padding());
}

Tensor load_tensorbin(const std::filesystem::path& path) {
  return io::read_as("tensorbin", path, read);
}

void save_tensorbin(const std::filesystem::path& path, const Tensor& tensor) {
  std::string header = io::tensorbin_header(tensor);
  const LongCall long_call(parallel_bytes);
  io::AtomicFile file(path);
  io::write_header(file, std::move(header), '\0');
  io::write_tensorbin_data(file, 0, tensor);
  file.commit();
}

}  // namespace tilewise
