#include <tilewise/driver.hpp>
#include <tilewise/storage.hpp>

#include "core/allocator.hpp"
#include "core/parallel.hpp"

namespace tilewise {

Storage::Storage(std::size_t bytes, Device device)
    : data_(device.is_host() ? allocate(bytes) : device.driver()->allocate(bytes)),
      size_(bytes),
      device_(device) {}

Storage::Storage(void* data, std::size_t bytes, Access access, std::shared_ptr<const void> owner,
                 Device device)
    : data_(static_cast<std::byte*>(data)),
      size_(bytes),
      access_(access),
      borrowed_(true),
      device_(device),
      owner_(std::move(owner)) {}

Storage::~Storage() {
  if (borrowed_) return;
  device_.is_host() ? deallocate(data_, size_) : device_.driver()->deallocate(data_);
}

std::shared_ptr<void> Storage::hold(const std::shared_ptr<Storage>& storage, Hold reason) {
  if (reason == Hold::lent) storage->settle_readers();
  ++storage->holds_[static_cast<int>(reason)];
  return {storage.get(), [storage, reason](void*) { --storage->holds_[static_cast<int>(reason)]; }};
}

void Storage::defer(std::shared_ptr<const Deferred> work) {
  deferred_ = std::move(work);
  is_deferred_.store(true, std::memory_order_release);
}

std::shared_ptr<const Deferred> Storage::deferred() const {
  if (!is_deferred_.load(std::memory_order_acquire)) return nullptr;
  const std::scoped_lock lock(mutex_);
  return deferred_;
}

void Storage::add_reader(const std::shared_ptr<Storage>& reader) {
  const std::scoped_lock lock(mutex_);
  if (readers_.size() == readers_.capacity()) {
    std::erase_if(readers_, [](const std::weak_ptr<Storage>& old) { return old.expired(); });
    readers_.reserve(2 * readers_.size());
  }
  readers_.push_back(reader);
  has_readers_.store(true, std::memory_order_release);
}

void Storage::run_deferred() const {
  std::shared_ptr<const Deferred> done;
  // The interpreter's lock is given up first, so that no thread waits for it while holding this
  // one.
  const LongCall long_call(parallel_bytes);
  const std::scoped_lock lock(mutex_);
  if (!deferred_) return;
  deferred_->run(data_, size_, device_);
  done = std::move(deferred_);
  is_deferred_.store(false, std::memory_order_release);
}

void Storage::run_readers() {
  std::unique_lock lock(mutex_);
  while (!readers_.empty()) {
    const std::weak_ptr<Storage> last = readers_.back();
    lock.unlock();
    if (const auto reader = last.lock()) reader->settle();
    lock.lock();
    // It stays listed until it has run, in case that throws. Other threads may change the list.
    if (!readers_.empty() && !last.owner_before(readers_.back()) &&
        !readers_.back().owner_before(last)) {
      readers_.pop_back();
    }
  }
  has_readers_.store(false, std::memory_order_release);
}

}  // namespace tilewise
