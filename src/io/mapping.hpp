#pragma once

#include <filesystem>
#include <memory>
#include <span>

namespace tilewise::io {

/// A file's bytes, mapped so that writes to them are private.
struct Mapping {
  explicit Mapping(const std::filesystem::path& path);

  /// Keeps the mapping alive, and gives the pages of `part` back when it goes.
  std::shared_ptr<const void> owner_of(std::span<std::byte> part) const;

  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;
};

}  // namespace tilewise::io
