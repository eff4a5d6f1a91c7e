#pragma once

#include <tilewise/tensor.hpp>

#include "core/check.hpp"

#include <filesystem>

namespace tilewise::io {

/// A file's bytes, mapped so that writes to them are private.
struct Mapping {
  explicit Mapping(const std::filesystem::path& path);

  /// Keeps the mapping alive, and gives the pages of `part` back when it goes.
  std::shared_ptr<const void> owner_of(std::span<std::byte> part) const;

  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Throws a `ValueError` that says what is wrong with a file. Its reader adds which file.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> cause, Args&&... args) {
  throw ValueError(fmt::format(cause, std::forward<Args>(args)...));
}

/// Both formats are the size of a header as 8 bytes, the header, and the data.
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

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number;
};

/// A file that takes the place of `path` on `commit`, and otherwise leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// Writes beyond the position, which stays. Several threads may call it at once.
  void write_ahead(int64_t skipped, std::span<const std::byte> bytes) const;
  /// Writes the size and the header, padded with `filler` so that the data starts on a cache line.
  void write_header(std::string header, char filler);
  void commit(bool sync = true);

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor file_;
  int64_t position_ = 0;
  bool is_named_ = false;
};

}  // namespace tilewise::io
