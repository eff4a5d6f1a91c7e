#pragma once

#include <tilewise/storage.hpp>

#include <optional>
#include <utility>

namespace tilewise::cpu {

/// This thread's buffer of at least `bytes`, aligned to a cache line, and valid until the next call
/// with the same `Owner`.
template <class Owner>
std::byte* scratch(std::int64_t bytes) {
  thread_local std::optional<Storage> buffer;
  if (!buffer || std::cmp_less(buffer->size(), bytes)) buffer.emplace(bytes);
  return buffer->data();
}

}  // namespace tilewise::cpu
