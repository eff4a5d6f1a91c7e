// Large buffers are kept for reuse, because faulting in fresh pages takes several times as long as
// the copy that fills them.

#include "core/allocator.hpp"

#include <tilewise/storage.hpp>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/poison.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace tilewise {
namespace {

constexpr std::size_t smallest_cached = 64 * kib;
constexpr std::size_t huge_page = 2 * mib;
constexpr std::size_t largest_request = std::size_t{1} << 56;
constexpr std::size_t most_cached_blocks = 1024;

struct Block {
  std::byte* data;
  std::size_t size;
};

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// Eight sizes for each power of two, so that similar requests share blocks. The excess is never
/// touched, so it takes no memory.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) & ~(step - 1);
}

void unmap(const Block& block) {
  ASAN_UNPOISON_MEMORY_REGION(block.data, block.size);
  munmap(block.data, block.size);
}

/// Maps a block for a request of `bytes`, or returns null.
std::byte* map(std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  const std::size_t slack = bytes >= huge_page ? huge_page : 0;
  void* const mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* data = static_cast<std::byte*>(mapped);
  if (slack == 0) return data;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  if (skipped > 0) munmap(data, skipped);
  data += skipped;
  munmap(data + size, slack - skipped);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return data;
}

class BlockCache {
 public:
  static BlockCache& instance() {
    // Never destroyed: tensors in other static objects may outlive it.
    static auto* const cache = new BlockCache;
    return *cache;
  }

  /// The most recently freed block of this size, which is the likeliest to be in cache, or null.
  std::byte* take(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                    [&](const Block& block) { return block.size == size; });
    if (found == blocks_.rend()) return nullptr;
    std::byte* const data = found->data;
    blocks_.erase(std::next(found).base());
    bytes_ -= size;
    return data;
  }

  void give(const Block& block) {
    if (block.size > capacity_) {
      unmap(block);
      return;
    }
    const std::scoped_lock lock(mutex_);
    evict(capacity_ - block.size, most_cached_blocks - 1);
    blocks_.push_back(block);
    bytes_ += block.size;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    evict(0, 0);
  }

 private:
  BlockCache()
      : capacity_(std::min<std::size_t>(sysconf(_SC_PHYS_PAGES) * page_size() / 8, 4096 * mib)) {
    blocks_.reserve(most_cached_blocks);
    constexpr auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  void evict(std::size_t bytes_left, std::size_t blocks_left) {
    while (bytes_ > bytes_left || blocks_.size() > blocks_left) {
      unmap(blocks_.front());
      bytes_ -= blocks_.front().size;
      blocks_.erase(blocks_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;  // Oldest first.
  std::size_t bytes_ = 0;
  std::size_t capacity_;
};

std::byte* allocate_large(std::size_t bytes) {
  if (bytes > largest_request) return nullptr;
  BlockCache& cache = BlockCache::instance();
  std::byte* data = cache.take(size_class(bytes));
  if (data == nullptr) data = map(bytes);
  if (data == nullptr) {
    cache.clear();
    data = map(bytes);
  }
  if (data != nullptr) {
    ASAN_POISON_MEMORY_REGION(data, size_class(bytes));
    ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  }
  return data;
}

// glibc's aligned_alloc bypasses its per-thread cache, and takes longer than a small op. So small
// blocks come from malloc, with the distance to malloc's pointer in the byte before them.
std::byte* allocate_small(std::size_t bytes) {
  auto* const raw = static_cast<std::byte*>(std::malloc(bytes + cache_line));
  if (raw == nullptr) return nullptr;
  const std::size_t skipped = cache_line - reinterpret_cast<std::uintptr_t>(raw) % cache_line;
  raw[skipped - 1] = static_cast<std::byte>(skipped);
  ASAN_POISON_MEMORY_REGION(raw + skipped + bytes, cache_line - skipped);
  return raw + skipped;
}

}  // namespace

std::byte* allocate(std::size_t bytes) {
  std::byte* const data = bytes < smallest_cached ? allocate_small(bytes) : allocate_large(bytes);
  if (data == nullptr) {
    fail<MemoryError>("allocate", "the system cannot give {} bytes ({:.1f} GiB)", bytes,
                      static_cast<double>(bytes) / (1024 * mib));
  }
  return data;
}

void deallocate(std::byte* data, std::size_t bytes) noexcept {
  if (bytes < smallest_cached) {
    std::free(data - static_cast<std::size_t>(data[-1]));
    return;
  }
  ASAN_POISON_MEMORY_REGION(data, bytes);
  BlockCache::instance().give({.data = data, .size = size_class(bytes)});
}

void release_cached_buffers() { BlockCache::instance().clear(); }

}  // namespace tilewise
