#include <tilewise/storage.hpp>

#include "core/allocator.hpp"

namespace tilewise {

Storage::Storage(std::size_t bytes) : data_(allocate(bytes)), size_(bytes) {}

Storage::Storage(void* data, std::size_t bytes, Access access, std::shared_ptr<const void> owner)
    : data_(static_cast<std::byte*>(data)),
      size_(bytes),
      access_(access),
      borrowed_(true),
      owner_(std::move(owner)) {}

Storage::~Storage() {
  if (!borrowed_) deallocate(data_, size_);
}

}  // namespace tilewise
