#pragma once

#include <tilewise/tensor.hpp>

#include <filesystem>

namespace tilewise::io {

/// A file's bytes, mapped so that writes to them are private.
struct Mapping {
  explicit Mapping(const std::filesystem::path& path);

  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;
};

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
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool is_named_ = false;
};

}  // namespace tilewise::io
