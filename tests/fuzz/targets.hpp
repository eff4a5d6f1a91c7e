#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilewise::fuzz {

using Bytes = std::vector<std::uint8_t>;

/// A wrong result.
struct Finding : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Target {
  /// Takes any bytes, and returns whether it had something to check. An exception is a fault.
  bool (*run)(std::span<const std::uint8_t> input);
  /// Inputs to start from.
  std::vector<Bytes> (*seeds)();
};

void write_file(const std::filesystem::path& path, std::span<const std::uint8_t> bytes);

extern const Target safetensors;
extern const Target tensorbin;
extern const Target programs;

}  // namespace tilewise::fuzz
