#include "io/file.hpp"

#include "core/check.hpp"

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
  owner = std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); });
  bytes = {static_cast<std::byte*>(data), size};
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
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on("save", path_);
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void AtomicFile::commit() {
  if (fsync(file_.number) != 0) fail_on("save", path_);
  const std::string self = fmt::format("/proc/self/fd/{}", file_.number);
  if (!is_named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_on("save", path_);
  }
  is_named_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_on("save", path_);
  is_named_ = false;
  fsync(Descriptor(open(path_.parent_path().c_str(), O_RDONLY | O_CLOEXEC)).number);
}

}  // namespace tilewise::io
