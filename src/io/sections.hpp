#pragma once

// What the two formats share: both are the size of a header as 8 bytes, the header, and the data.

#include "core/check.hpp"
#include "io/atomic_file.hpp"
#include "io/mapping.hpp"

namespace tilewise::io {

/// Throws a `ValueError` that says what is wrong with a file. Its reader adds which file.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> cause, Args&&... args) {
  throw ValueError(fmt::format(cause, std::forward<Args>(args)...));
}

struct Sections {
  explicit Sections(const Mapping& file);

  std::span<const std::byte> header;
  std::span<std::byte> data;
};

/// The limit of the `safetensors` package.
inline constexpr std::uint64_t largest_header = 100'000'000;

/// `read(file)`, with the path and the format in its errors.
template <class Read>
auto read_as(std::string_view format, const std::filesystem::path& path, const Read& read) {
  const Mapping file(path);
  try {
    return read(file);
  } catch (const ValueError& cause) {
    fail("load", "cannot read {} as {}: {}", path.string(), format, cause.what());
  }
}

/// Writes the size and the header, padded with `filler` so that the data starts on a cache line.
void write_header(AtomicFile& file, std::string header, char filler);

}  // namespace tilewise::io
