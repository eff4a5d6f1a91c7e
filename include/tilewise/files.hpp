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

/// Stores the logical values of tensors of any layout, each as its own dtype or that in `dtypes`.
/// Block floats become bfloat16, which is exact. `path` is replaced in one step once all is on the
/// disk, so tensors that were loaded from it keep their values.
void save_safetensors(const std::filesystem::path& path, TensorMap tensors,
                      const Metadata& metadata = {},
                      const std::map<std::string, DType>& dtypes = {});

/// Maps a file of TT-NN's `dump_tensor`, and gives its tensor in the layout that it was stored in.
Tensor load_tensorbin(const std::filesystem::path& path);

/// Writes a file for TT-NN's `load_tensor`. `path` is replaced in one step once all is on the disk.
void save_tensorbin(const std::filesystem::path& path, const Tensor& tensor);

/// What a conversion did to the finite values.
struct Rounding {
  double largest_error = 0;
  /// The norm of the errors over that of the values.
  double relative_error = 0;
};

/// Saves `tensor.to(Layout::tile(), dtype)` without ever holding it, except that a finite value
/// which would become infinite becomes the largest finite one. A caller that writes many
/// files may turn `waits_for_disk` off, and sync them all before it relies on any.
Rounding convert_to_tensorbin(const std::filesystem::path& path, const Tensor& tensor, DType dtype,
                              bool waits_for_disk = true);

}  // namespace tilewise
