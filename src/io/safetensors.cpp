// The format: the header's size as 8 bytes, the header in JSON, then each tensor's row-major bytes
// with no gaps. Everything is little-endian.

#include <tilewise/borrow.hpp>
#include <tilewise/files.hpp>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "io/file.hpp"
#include "ops/slabs.hpp"

#include <nlohmann/json.hpp>

#include <set>

namespace tilewise {
namespace {

using nlohmann::json;

using io::reject;

constexpr int deepest_header = 16;
constexpr const char* metadata_key = "__metadata__";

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
    Safetensors result;
    const json header = parse();
    for (const auto& [name, entry] : header.items()) {
      if (name != metadata_key) {
        result.tensors.emplace(name, tensor_of(name, entry));
      } else if (entry.is_object() && std::ranges::all_of(entry, &json::is_string)) {
        entry.get_to(result.metadata);
      } else if (!entry.is_null()) {
        reject("its metadata is not a map of strings");
      }
    }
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
  /// Checks the syntax, depth and names without building anything.
  struct Checker : nlohmann::json_sax<json> {
    bool null() override { return true; }
    bool boolean(bool /*value*/) override { return true; }
    bool number_integer(number_integer_t /*value*/) override { return true; }
    bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
    bool string(string_t& /*value*/) override { return true; }
    bool binary(binary_t& /*value*/) override { return true; }
    bool start_object(std::size_t /*size*/) override { return enter(); }
    bool start_array(std::size_t /*size*/) override { return enter(); }
    bool end_object() override { return --depth >= 0; }
    bool end_array() override { return --depth >= 0; }
    bool key(string_t& name) override {
      if (depth == 1 && !names.insert(name).second) reject("it names '{}' twice", name);
      return true;
    }
    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const json::exception& /*error*/) override {
      reject("its header is not JSON from byte {} on", position);
    }
    bool enter() {
      if (++depth > deepest_header)
        reject("its header is nested more than {} deep", deepest_header);
      return true;
    }

    int depth = 0;
    std::set<std::string> names;
  };

  json parse() const {
    Checker checker;
    json::sax_parse(header_, &checker);
    json header = json::parse(header_);
    if (!header.is_object()) reject("its header is not a JSON object");
    return header;
  }

  static Ints counts_of(const std::string& name, const json& entry, const char* key) {
    const auto is_count = [](const json& item) {
      return item.is_number_unsigned() && item.get<std::uint64_t>() >> 63 == 0;
    };
    if (!entry.contains(key) || !entry[key].is_array() ||
        !std::ranges::all_of(entry[key], is_count)) {
      reject("'{}' has no {} of whole numbers from 0 up", name, key);
    }
    Ints counts;
    for (const json& item : entry[key]) counts.push_back(item.get<int64_t>());
    return counts;
  }

  Tensor tensor_of(const std::string& name, const json& entry) {
    const Ints sizes = counts_of(name, entry, "shape");
    const Ints offsets = counts_of(name, entry, "data_offsets");
    if (!entry.contains("dtype") || !entry["dtype"].is_string()) reject("'{}' has no dtype", name);
    const auto& dtype_name = entry["dtype"].get_ref<const std::string&>();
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
  if (tensors.contains(metadata_key)) fail("save", "a tensor cannot be called '{}'", metadata_key);
  std::vector<std::pair<std::string, DType>> order;
  for (const auto& [name, tensor] : tensors) {
    const DType dtype = dtypes.contains(name) ? dtypes.at(name) : tensor.dtype();
    order.emplace_back(name, is_block_float(dtype) ? bfloat16 : dtype);
  }
  // With the widest elements first, all are aligned.
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto& entry) { return itemsize(entry.second); });
  json header = json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  int64_t end = 0;
  for (const auto& [name, dtype] : order) {
    const Shape& shape = tensors.at(name).shape();
    const int64_t begin = std::exchange(
        end, checked_add("save", end, checked_mul("save", shape.volume(), itemsize(dtype))));
    header[name] = {{"dtype", dtype_names[static_cast<int>(dtype)]},
                    {"shape", std::vector(shape.begin(), shape.end())},
                    {"data_offsets", {begin, end}}};
  }
  std::string encoded;
  try {
    encoded = header.dump();
  } catch (const json::type_error&) {
    fail("save", "names and metadata must be UTF-8");
  }
  const LongCall long_call(parallel_bytes);
  io::AtomicFile file(path);
  file.write_header(std::move(encoded), ' ');
  // Each is let go once it is written, so that a mapped one gives its pages back.
  for (const auto& [name, dtype] : order) write_values(file, tensors.extract(name).mapped(), dtype);
  file.commit();
}

}  // namespace tilewise
