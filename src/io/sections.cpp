#include "io/sections.hpp"

#include "core/arithmetic.hpp"
#include "core/cast.hpp"

namespace tilewise::io {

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

void write_header(AtomicFile& file, std::string header, char filler) {
  const std::uint64_t size = round_up(8 + std::ssize(header), cache_line) - 8;
  if (size > largest_header)
    fail("save", "the header would have {} bytes, above the limit of {}", size, largest_header);
  header.resize(size, filler);
  header.insert(0, reinterpret_cast<const char*>(&size), 8);
  file.write(std::as_bytes(std::span(header)));
}

}  // namespace tilewise::io
