#pragma once

// The JSON of a safetensors file. No tree of it is built: one takes 30 times as much memory as the
// text, and its destructor allocates, which would end a process that has run out.

#include <tilewise/files.hpp>

namespace tilewise::io {

struct SafetensorsHeader {
  static constexpr std::size_t most_tensors = 1'000'000;
  static constexpr const char* metadata_key = "__metadata__";

  /// A field is empty if it is missing, or is not of its type. Numbers are from 0 up.
  struct Entry {
    std::optional<std::string> dtype;
    std::optional<Ints> shape;
    std::optional<Ints> data_offsets;
  };

  static SafetensorsHeader parse(std::string_view text);
  std::string dump() const;

  std::map<std::string, Entry> entries;
  Metadata metadata;
};

}  // namespace tilewise::io
