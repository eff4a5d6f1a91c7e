#pragma once

#include <tilewise/device.hpp>
#include <tilewise/layout.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace tilewise {

enum class Access : std::uint8_t {
  read_only,
  read_write,
  /// As `read_write`, and nothing but Tilewise writes to the memory.
  exclusive,
};

/// Work that fills a storage, put off until its elements are needed.
class Deferred {
 public:
  virtual ~Deferred() = default;
  virtual void run(std::byte* data, std::size_t bytes, Device device) const = 0;
};

/// How block floats lie in a storage. Views count elements, as if they were plain tiles.
struct Packing {
  Layout layout;
  /// The logical size of each matrix, beyond which no element takes part in an exponent.
  std::int64_t rows;
  std::int64_t columns;
  /// Whether the codes of the padding are known to be zero.
  bool is_clean;
};

/// A block of memory that tensors share.
class Storage {
 public:
  /// Allocates uninitialised memory, aligned to 64 bytes. Throws `MemoryError`.
  explicit Storage(std::size_t bytes, Device device = Device::cpu());
  /// Borrows memory. `owner` is held until the last tensor on it is gone.
  Storage(void* data, std::size_t bytes, Access access, std::shared_ptr<const void> owner,
          Device device = Device::cpu());
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  /// The elements, after any deferred work, in the memory of `device()`.
  std::byte* data() const {
    settle();
    return data_;
  }
  /// Where the elements are or will be.
  const std::byte* address() const { return data_; }
  std::size_t size() const { return size_; }
  Access access() const { return access_; }
  Device device() const { return device_; }

  /// Set for block floats, before any tensor is made.
  std::optional<Packing> packing;

  /// Comes before each write to a tensor that is not new.
  void will_write() {
    settle_readers();
    version_.fetch_add(1, std::memory_order_relaxed);
  }
  /// The writes so far.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  /// Why the memory is held on to.
  enum class Hold : std::uint8_t {
    lent,   ///< Another library may write to it.
    saved,  ///< A backward pass will read it.
  };
  /// Keeps `storage` alive, and marks it so, while the result lives.
  static std::shared_ptr<void> hold(const std::shared_ptr<Storage>& storage, Hold reason);
  bool is_saved() const { return holds_[static_cast<int>(Hold::saved)] > 0; }
  /// Whether the elements may change without `will_write`.
  bool is_shared() const {
    return access_ != Access::exclusive || holds_[static_cast<int>(Hold::lent)] > 0;
  }

  /// For a storage that is new.
  void defer(std::shared_ptr<const Deferred> work);
  /// The work that is still to do, or null.
  std::shared_ptr<const Deferred> deferred() const;
  void settle() const {
    if (is_deferred_.load(std::memory_order_acquire)) [[unlikely]]
      run_deferred();
  }
  /// Notes that the deferred work of `reader` reads this storage.
  void add_reader(const std::shared_ptr<Storage>& reader);
  void settle_readers() {
    if (has_readers_.load(std::memory_order_acquire)) [[unlikely]]
      run_readers();
  }

 private:
  void run_deferred() const;
  void run_readers();

  std::byte* data_;
  std::size_t size_;
  Access access_ = Access::exclusive;
  bool borrowed_ = false;
  mutable std::atomic<bool> is_deferred_ = false;
  std::atomic<bool> has_readers_ = false;
  std::atomic<std::int64_t> holds_[2]{};
  std::atomic<std::uint64_t> version_ = 0;
  Device device_;
  std::shared_ptr<const void> owner_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Deferred> deferred_;
  std::vector<std::weak_ptr<Storage>> readers_;
};

/// Gives the freed buffers that are kept for reuse back to the operating system and the devices.
void empty_cache();

}  // namespace tilewise
