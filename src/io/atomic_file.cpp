#include "io/atomic_file.hpp"

#include <fcntl.h>

#include <random>

namespace tilewise::io {

namespace fs = std::filesystem;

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
