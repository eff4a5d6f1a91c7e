// The format: the header's size as 8 bytes, the header in JSON, then each tensor's row-major bytes
// with no gaps. Everything is little-endian.

#include <tilewise/borrow.hpp>
#include <tilewise/files.hpp>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "io/safetensors_header.hpp"
#include "io/sections.hpp"
#include "ops/slabs.hpp"

#include <utility>

namespace tilewise {
namespace {

using io::reject;
using Header = io::SafetensorsHeader;

/// In the order of `DType`.
constexpr std::array<std::string_view, 13> dtype_names{
    "F32", "F64", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};

class Reader {
 public:
  explicit Reader(const io::Mapping& file) : file_(file) {
    const io::Sections sections(file);
    header_ = {reinterpret_cast<const char*>(sections.header.data()), sections.header.size()};
    data_ = sections.data;
  }

  Safetensors read() {
    Header header = Header::parse(header_);
    Safetensors result{.metadata = std::move(header.metadata)};
    for (const auto& [name, entry] : header.entries)
      result.tensors.emplace(name, tensor_of(name, entry));
    std::ranges::sort(ranges_);
    std::uint64_t covered = 0;
    for (const auto& [begin, end] : ranges_) {
      if (begin != covered)
        reject("its tensors {} at byte {} of the data", begin < covered ? "overlap" : "leave a gap",
               std::min(begin, covered));
      covered = end;
    }
    if (covered != data_.size())
      reject("it has {} bytes after its last tensor", data_.size() - covered);
    return result;
  }

 private:
  Tensor tensor_of(const std::string& name, const Header::Entry& entry) {
    if (!entry.shape || !entry.data_offsets)
      reject("'{}' has no {} of whole numbers from 0 up", name,
             entry.shape ? "data_offsets" : "shape");
    if (!entry.dtype) reject("'{}' has no dtype", name);
    const Ints& sizes = *entry.shape;
    const Ints& offsets = *entry.data_offsets;
    const std::string& dtype_name = *entry.dtype;
    const auto* const known = std::ranges::find(dtype_names, dtype_name);
    if (known == dtype_names.end())
      reject("'{}' has dtype {}, which Tilewise lacks", name, dtype_name);
    const auto dtype = static_cast<DType>(known - dtype_names.begin());
    const std::string quoted = fmt::format("'{}'", name);
    const int64_t bytes = checked_mul(quoted, checked_volume(quoted, sizes), itemsize(dtype));
    if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
      reject("'{}' is {} of shape {}, which takes {} bytes, but its data_offsets are {}", name,
             dtype_name, text(sizes), bytes, text(offsets));
    }
    if (offsets[1] > std::ssize(data_)) {
      reject("it is cut short: '{}' ends at byte {} of the data, which has {}", name, offsets[1],
             data_.size());
    }
    ranges_.emplace_back(offsets[0], offsets[1]);
    const std::span<std::byte> part = data_.subspan(offsets[0], bytes);
    return from_bytes(part, sizes, dtype, Layout::row_major(), Access::exclusive,
                      file_.owner_of(part));
  }

  const io::Mapping& file_;
  std::string_view header_;
  std::span<std::byte> data_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges_;
};

void write_values(io::AtomicFile& file, const Tensor& tensor, DType dtype) {
  const int64_t size = itemsize(dtype);
  if (tensor.device().is_host() && dtype == tensor.dtype() && is_one_run(tensor.view())) {
    file.write({Operand(tensor).base(), static_cast<std::size_t>(tensor.numel() * size)});
    return;
  }
  // Whole rows of tiles are the quickest to read.
  const int64_t band = tensor.ndim() > 0 ? Layout::default_tile_size * tensor.shape()[-1] : 1;
  int64_t slab = std::min(tensor.numel(), mib / size);
  if (slab < tensor.numel() && band <= slab) slab -= slab % band;
  const Storage buffer(slab * size);
  for (int64_t first = 0; first < tensor.numel(); first += slab) {
    const int64_t count = std::min(slab, tensor.numel() - first);
    read_slab({buffer, dtype, dense_view(Ints{count})}, tensor, first);
    file.write({buffer.data(), static_cast<std::size_t>(count * size)});
  }
}

}  // namespace

Safetensors load_safetensors(const std::filesystem::path& path) {
  return io::read_as("safetensors", path,
                     [](const io::Mapping& file) { return Reader(file).read(); });
}

void save_safetensors(const std::filesystem::path& path, TensorMap tensors,
                      const Metadata& metadata, const std::map<std::string, DType>& dtypes) {
  if (tensors.contains(Header::metadata_key))
    fail("save", "a tensor cannot be called '{}'", Header::metadata_key);
  if (tensors.size() > Header::most_tensors)
    fail("save", "{} tensors are above the limit of {}", tensors.size(), Header::most_tensors);
  std::vector<std::pair<std::string, DType>> order;
  for (const auto& [name, tensor] : tensors) {
    const DType dtype = dtypes.contains(name) ? dtypes.at(name) : tensor.dtype();
    order.emplace_back(name, is_block_float(dtype) ? bfloat16 : dtype);
  }
  // With the widest elements first, all are aligned.
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto& entry) { return itemsize(entry.second); });
  Header header{.metadata = metadata};
  int64_t end = 0;
  for (const auto& [name, dtype] : order) {
    const Shape& shape = tensors.at(name).shape();
    const int64_t begin = std::exchange(
        end, checked_add("save", end, checked_mul("save", shape.volume(), itemsize(dtype))));
    header.entries[name] = {std::string(dtype_names[static_cast<int>(dtype)]), shape.sizes(),
                            Ints{begin, end}};
  }
  std::string encoded = header.dump();
  const LongCall long_call(parallel_bytes);
  io::AtomicFile file(path);
  io::write_header(file, std::move(encoded), ' ');
  // Each is let go once it is written, so that a mapped one gives its pages back.
  for (const auto& [name, dtype] : order) write_values(file, tensors.extract(name).mapped(), dtype);
  file.commit();
}

}  // namespace tilewise
