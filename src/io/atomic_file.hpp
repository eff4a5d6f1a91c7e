#pragma once

#include "io/descriptor.hpp"

#include <span>

namespace tilewise::io {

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
  void commit(bool sync = true);

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor file_;
  int64_t position_ = 0;
  bool is_named_ = false;
};

}  // namespace tilewise::io
