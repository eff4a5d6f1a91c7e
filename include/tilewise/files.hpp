#pragma once

// Tensors in files. A failure of the system is a `std::filesystem::filesystem_error`, and a damaged
// file a `ValueError`.

#include <tilewise/tensor.hpp>

#include <filesystem>
#include <map>

namespace tilewise {

using TensorMap = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  TensorMap tensors;
  Metadata metadata;
};

/// Maps the file, and reads only its header. The tensors are row-major, and writes to them do not
/// reach the file.
Safetensors load_safetensors(const std::filesystem::path& path);

/// Stores the logical values of tensors of any layout. `path` is replaced in one step once all is
/// on the disk, so tensors that were loaded from it keep their values.
void save_safetensors(const std::filesystem::path& path, const TensorMap& tensors,
                      const Metadata& metadata = {});

}  // namespace tilewise
