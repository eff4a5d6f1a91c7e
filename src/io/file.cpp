#include "io/file.hpp"

#include "core/arithmetic.hpp"
#include "core/cast.hpp"
#include "core/poison.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

namespace tilewise::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const char* what, const fs::path& path, int code = errno) {
  throw fs::filesystem_error(what, path, {code, std::generic_category()});
}

void require_regular(const char* what, const fs::path& path, const struct stat& facts) {
  if (S_ISDIR(facts.st_mode)) fail_on(what, path, EISDIR);
  if (!S_ISREG(facts.st_mode)) fail(what, "{} is not a regular file", path.string());
}

}  // namespace

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

Mapping::Mapping(const fs::path& path) {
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

Sections::Sections(const Mapping& file) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t size = file.bytes.size();
  if (size < 8) reject("it has only {} bytes", size);
  if (std::string_view(reinterpret_cast<const char*>(file.bytes.data()), size)
          .starts_with("version https://git-lfs")) {
    reject("it is a Git LFS pointer; fetch it with `git lfs pull`");
  }
  if (std::string_view(reinterpret_cast<const char*>(file.bytes.data()), 4) == "PK\3\4")
    reject("it is a zip file, as `torch.save` writes; save it as safetensors");
  const auto header_size = load<std::uint64_t>(file.bytes.data());
  if (header_size > largest_header)
    reject("its header would have {} bytes, above the limit of {}", header_size, largest_header);
  if (header_size > size - 8)
    reject("it is cut short: its header has {} bytes, but only {} follow", header_size, size - 8);
  header = file.bytes.subspan(8, header_size);
  data = file.bytes.subspan(8 + header_size);
}

// A link keeps pointing at the file, which is what gets replaced.
AtomicFile::AtomicFile(const fs::path& path)
    : path_(fs::weakly_canonical(fs::absolute(path))),
      temporary_(path_.parent_path() / fmt::format(".tilewise-{:08x}{:08x}.tmp",
                                                   std::random_device()(),
                                                   std::random_device()())) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists) require_regular("save", path, old);
  if (exists && access(path_.c_str(), W_OK) != 0) fail_on("save", path);
  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
#ifdef O_TMPFILE
  // Without a name, it also vanishes if the process is killed. Not every file system can do that.
  file_.number = open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
#endif
  if (file_.number < 0) {
    file_.number = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (file_.number < 0) fail_on("save", path);
    is_named_ = true;
  }
  if (exists) fchmod(file_.number, mode);
}

AtomicFile::~AtomicFile() {
  if (is_named_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  write_ahead(0, bytes);
  position_ += std::ssize(bytes);
}

void AtomicFile::write_ahead(int64_t skipped, std::span<const std::byte> bytes) const {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t written =
        pwrite(file_.number, &bytes[done], bytes.size() - done, position_ + skipped + done);
    if (written < 0 && errno != EINTR) fail_on("save", path_);
    done += std::max<ssize_t>(written, 0);
  }
}

void AtomicFile::write_header(std::string header, char filler) {
  const std::uint64_t size = round_up(8 + std::ssize(header), cache_line) - 8;
  if (size > largest_header)
    fail("save", "the header would have {} bytes, above the limit of {}", size, largest_header);
  header.resize(size, filler);
  header.insert(0, reinterpret_cast<const char*>(&size), 8);
  write(std::as_bytes(std::span(header)));
}

void AtomicFile::commit(bool sync) {
  if (sync && fsync(file_.number) != 0) fail_on("save", path_);
  const std::string self = fmt::format("/proc/self/fd/{}", file_.number);
  if (!is_named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_on("save", path_);
  }
  is_named_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_on("save", path_);
  is_named_ = false;
  if (sync) fsync(Descriptor(open(path_.parent_path().c_str(), O_RDONLY | O_CLOEXEC)).number);
}

}  // namespace tilewise::io
