#include "io/mapping.hpp"

#include "core/arithmetic.hpp"
#include "core/poison.hpp"
#include "io/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace tilewise::io {

Mapping::Mapping(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (file.number < 0 || fstat(file.number, &facts) != 0) fail_on("load", path);
  require_regular("load", path, facts);
  const auto size = static_cast<std::size_t>(facts.st_size);
  if (size == 0) return;
  void* const data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number, 0);
  if (data == MAP_FAILED) fail_on("load", path);
  bytes = {static_cast<std::byte*>(data), size};
  const std::size_t mapped = round_up(facts.st_size, sysconf(_SC_PAGESIZE));
  ASAN_POISON_MEMORY_REGION(bytes.data() + size, mapped - size);
  owner = std::shared_ptr<std::byte>(bytes.data(), [=](std::byte* start) {
    ASAN_UNPOISON_MEMORY_REGION(start + size, mapped - size);
    munmap(start, mapped);
  });
}

std::shared_ptr<const void> Mapping::owner_of(std::span<std::byte> part) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t first = round_up(part.data() - bytes.data(), page);
  const int64_t size = (part.data() + part.size() - bytes.data()) / page * page - first;
  if (size <= 0) return owner;
  return std::shared_ptr<void>(bytes.data() + first, [whole = owner, size](void* pages) {
    madvise(pages, size, MADV_DONTNEED);
  });
}

}  // namespace tilewise::io
