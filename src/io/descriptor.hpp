#pragma once

// Open files, and the errors of the system calls on them.

#include "core/check.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace tilewise::io {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

[[noreturn]] inline void fail_on(const char* what, const std::filesystem::path& path,
                                 int code = errno) {
  throw std::filesystem::filesystem_error(what, path, {code, std::generic_category()});
}

inline void require_regular(const char* what, const std::filesystem::path& path,
                            const struct stat& facts) {
  if (S_ISDIR(facts.st_mode)) fail_on(what, path, EISDIR);
  if (!S_ISREG(facts.st_mode)) fail(what, "{} is not a regular file", path.string());
}

}  // namespace tilewise::io
