// A reader must refuse a file with a `ValueError`, or give tensors that can be read and saved.

#include "compare.hpp"
#include "targets.hpp"

#include <unistd.h>

#include <fstream>
#include <set>

namespace tilewise::fuzz {
namespace {

namespace fs = std::filesystem;

class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& name)
      : path(fs::temp_directory_path() / ("tilewise-" + std::to_string(getpid()) + "-" + name)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path.c_str()); }

  const fs::path path;
};

Bytes bytes_in(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <class Loaded>
std::optional<Loaded> try_to(Loaded (*load)(const fs::path&), std::span<const std::uint8_t> input) {
  const TemporaryFile file("input");
  write_file(file.path, input);
  try {
    return load(file.path);
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

void check_tensor(const Tensor& loaded, const Tensor& saved_again) {
  // Some codes that no writer makes decode to subnormals, which block floats encode as 0.
  const double flushed = is_block_float(loaded.dtype()) ? std::numeric_limits<float>::min() : 0;
  require_close("saved again", saved_again, loaded, {.absolute = flushed});
  const Tensor tiled = loaded.to({float64, Layout::tile()}, 0);
  const Tensor element_by_element = [&] {
    const BackendScope scope("reference");
    return loaded.to({float64, Layout::row_major()}, 0);
  }();
  require_close("in tiles", tiled, element_by_element);
  if (to_string(loaded).empty()) throw Finding("it prints as nothing");
}

bool run_safetensors(std::span<const std::uint8_t> input) {
  const auto loaded = try_to(load_safetensors, input);
  if (!loaded) return false;
  const TemporaryFile copy("copy");
  save_safetensors(copy.path, loaded->tensors, loaded->metadata);
  const Safetensors again = load_safetensors(copy.path);
  if (again.metadata != loaded->metadata || again.tensors.size() != loaded->tensors.size())
    throw Finding("saved again, it has other metadata or other tensors");
  for (const auto& [name, tensor] : loaded->tensors) check_tensor(tensor, again.tensors.at(name));
  return true;
}

std::vector<Bytes> safetensors_seeds() {
  manual_seed(0);
  const TemporaryFile file("seed");
  std::vector<Bytes> seeds;
  for (int number = 0; number < plain_dtype_count; ++number) {
    const auto values = [&](const Shape& shape) { return (randn(shape) * 9).to(DType(number)); };
    TensorMap tensors{{"w", values({2, 3, 5})}};
    if (number % 2 == 1) tensors.insert({{"é", values({})}, {"none", zeros({0, 7}, int8)}});
    save_safetensors(file.path, tensors, number % 3 == 0 ? Metadata{{"a", "\n"}} : Metadata{});
    seeds.push_back(bytes_in(file.path));
  }
  return seeds;
}

bool run_tensorbin(std::span<const std::uint8_t> input) {
  const auto loaded = try_to(load_tensorbin, input);
  if (!loaded) return false;
  const TemporaryFile copy("copy");
  save_tensorbin(copy.path, *loaded);
  const Tensor again = load_tensorbin(copy.path);
  if (again.layout() != loaded->layout()) throw Finding("saved again, it has another layout");
  check_tensor(*loaded, again);
  return true;
}

std::vector<Bytes> tensorbin_seeds() {
  std::vector<Bytes> seeds;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(FIXTURES), {}))
    seeds.push_back(bytes_in(path));
  const TemporaryFile file("seed");
  for (const Tensor& tensor : {pad_to_tile(ones({2, 3, 5}, uint8), 7), zeros({3, 0, 2}, int32),
                               zeros({0, 40}, {bfloat4_b, Layout::tile()})}) {
    save_tensorbin(file.path, tensor);
    seeds.push_back(bytes_in(file.path));
  }
  return seeds;
}

}  // namespace

void write_file(const fs::path& path, std::span<const std::uint8_t> bytes) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

const Target safetensors{run_safetensors, safetensors_seeds};
const Target tensorbin{run_tensorbin, tensorbin_seeds};

}  // namespace tilewise::fuzz
