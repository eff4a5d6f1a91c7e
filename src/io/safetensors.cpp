// The format: the header's size as 8 bytes, the header in JSON, then each tensor's row-major bytes
// with no gaps. Everything is little-endian.

#include <tilewise/borrow.hpp>
#include <tilewise/files.hpp>

#include "core/arithmetic.hpp"
#include "core/cast.hpp"
#include "core/parallel.hpp"
#include "io/file.hpp"
#include "ops/slabs.hpp"

#include <nlohmann/json.hpp>

#include <set>

namespace tilewise {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

/// The limit of the `safetensors` package.
constexpr std::uint64_t largest_header = 100'000'000;
constexpr int deepest_header = 16;
constexpr const char* metadata_key = "__metadata__";

/// In the order of `DType`.
constexpr std::array<std::string_view, 13> dtype_names{
    "F32", "F64", "F16", "BF16", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};

/// Throws a `ValueError` that says what is wrong, but not with which file.
class Reader {
 public:
  explicit Reader(const io::Mapping& file) : file_(file) {
    const std::size_t size = file.bytes.size();
    if (size < 8) reject("it has only {} bytes", size);
    const auto header_size = load<std::uint64_t>(file.bytes.data());
    const std::string_view all(reinterpret_cast<const char*>(file.bytes.data()), size);
    if (all.starts_with("version https://git-lfs"))
      reject("it is a Git LFS pointer; fetch it with `git lfs pull`");
    if (header_size > largest_header)
      reject("its header would have {} bytes, above the limit of {}", header_size, largest_header);
    if (header_size > size - 8)
      reject("it is cut short: its header has {} bytes, but only {} follow", header_size, size - 8);
    header_ = all.substr(8, header_size);
    data_ = file.bytes.subspan(8 + header_size);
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
  template <class... Args>
  [[noreturn]] static void reject(fmt::format_string<Args...> cause, Args&&... args) {
    throw ValueError(fmt::format(cause, std::forward<Args>(args)...));
  }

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
    return from_bytes(data_.subspan(offsets[0], bytes), sizes, dtype, Layout::row_major(),
                      Access::exclusive, file_.owner);
  }

  const io::Mapping& file_;
  std::string_view header_;
  std::span<std::byte> data_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges_;
};

void write_values(io::AtomicFile& file, const Tensor& tensor) {
  const int64_t size = itemsize(tensor.dtype());
  if (is_one_run(tensor.view())) {
    file.write({Operand(tensor).base(), static_cast<std::size_t>(tensor.numel() * size)});
    return;
  }
  const int64_t slab = std::min(tensor.numel(), mib / size);
  const Storage buffer(slab * size);
  for (int64_t first = 0; first < tensor.numel(); first += slab) {
    const int64_t count = std::min(slab, tensor.numel() - first);
    read_slab({buffer, tensor.dtype(), dense_view(Ints{count})}, tensor, first);
    file.write({buffer.data(), static_cast<std::size_t>(count * size)});
  }
}

}  // namespace

Safetensors load_safetensors(const std::filesystem::path& path) {
  const io::Mapping file(path);
  try {
    return Reader(file).read();
  } catch (const ValueError& cause) {
    fail("load", "cannot read {} as safetensors: {}", path.string(), cause.what());
  }
}

void save_safetensors(const std::filesystem::path& path, const TensorMap& tensors,
                      const Metadata& metadata) {
  if (tensors.contains(metadata_key)) fail("save", "a tensor cannot be called '{}'", metadata_key);
  // With the widest elements first, all are aligned.
  std::vector<const TensorMap::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* entry) { return itemsize(entry->second.dtype()); });
  json header = json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  int64_t end = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    const int64_t begin =
        std::exchange(end, checked_add("save", end, tensor.numel() * itemsize(tensor.dtype())));
    header[name] = {{"dtype", dtype_names[static_cast<int>(tensor.dtype())]},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {begin, end}}};
  }
  std::string encoded;
  try {
    encoded = header.dump();
  } catch (const json::type_error&) {
    fail("save", "names and metadata must be UTF-8");
  }
  const std::uint64_t size = round_up(8 + std::ssize(encoded), cache_line) - 8;
  if (size > largest_header)
    fail("save", "the header would have {} bytes, above the limit of {}", size, largest_header);
  encoded.resize(size, ' ');

  const LongCall long_call(parallel_bytes);
  io::AtomicFile file(path);
  file.write(std::as_bytes(std::span(&size, 1)));
  file.write(std::as_bytes(std::span(encoded)));
  for (const auto* entry : order) write_values(file, entry->second);
  file.commit();
}

}  // namespace tilewise
