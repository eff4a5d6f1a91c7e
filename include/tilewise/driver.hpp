#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilewise {

/// The memory of one accelerator. Its backend's ops and these calls take effect in the order in
/// which they are made, though they may return earlier.
class Driver {
 public:
  virtual ~Driver() = default;

  /// The backend's name and a number, as in "cuda:0".
  virtual std::string_view name() const = 0;

  /// Aligned to 64 bytes. Throws `MemoryError`.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void deallocate(std::byte* data) noexcept = 0;
  virtual void empty_cache() = 0;

  /// The host's bytes have been read when this returns.
  virtual void upload(std::byte* dst, const std::byte* host, std::size_t bytes) = 0;
  /// The host's bytes have been written when this returns.
  virtual void download(std::byte* host, const std::byte* src, std::size_t bytes) = 0;
  /// Waits for all work on the device, that of other libraries too.
  virtual void synchronize() = 0;

  /// DLPack's type and id of the device.
  virtual std::array<int, 2> dlpack_device() const = 0;
  /// The stream that ops run on, as DLPack numbers it.
  virtual std::intptr_t dlpack_stream() const = 0;
  /// Makes another library's stream wait for the ops that were called so far.
  virtual void precede(std::intptr_t dlpack_stream) = 0;
};

}  // namespace tilewise
