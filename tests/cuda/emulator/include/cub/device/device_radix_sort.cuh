#pragma once

#include "emulator.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

struct DeviceRadixSort {
  /// Stable, and by the given bits alone.
  template <class Key, class Value>
  static cudaError_t SortPairs(void* workspace, std::size_t& bytes, const Key* keys,
                               Key* sorted_keys, const Value* values, Value* sorted_values,
                               std::int64_t count, int first_bit, int end_bit,
                               cudaStream_t /*stream*/) {
    bytes = 1;
    if (workspace == nullptr) return cudaSuccess;
    emulator::on_device([&] {
      std::vector<std::int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(
          order, {}, [&](std::int64_t i) { return keys[i] % (Key{1} << end_bit) >> first_bit; });
      std::ranges::transform(order, sorted_keys, [&](std::int64_t i) { return keys[i]; });
      std::ranges::transform(order, sorted_values, [&](std::int64_t i) { return values[i]; });
    });
    return cudaSuccess;
  }
};

}  // namespace cub
