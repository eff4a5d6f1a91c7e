#pragma once

#include <tilewise/device.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilewise {

enum class Access : std::uint8_t { read_only, read_write };

/// A block of memory that tensors share.
class Storage {
 public:
  /// Allocates uninitialised memory, aligned to 64 bytes. Throws `MemoryError`.
  explicit Storage(std::size_t bytes);
  /// Borrows memory. `owner` is held until the last tensor on it is gone.
  Storage(void* data, std::size_t bytes, Access access, std::shared_ptr<const void> owner);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  Access access() const { return access_; }
  Device device() const { return device_; }

 private:
  std::byte* data_;
  std::size_t size_;
  Access access_ = Access::read_write;
  bool borrowed_ = false;
  Device device_;
  std::shared_ptr<const void> owner_;
};

/// Gives the freed buffers that are kept for reuse back to the operating system.
void empty_cache();

}  // namespace tilewise
