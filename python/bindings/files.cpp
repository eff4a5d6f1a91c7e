#include "bindings/ops.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

namespace tilewise::python {

void bind_files(nb::module_& module) {
  module.def(
      "_load_safetensors",
      [](const std::filesystem::path& path) {
        Safetensors file = load_safetensors(path);
        return std::pair(std::move(file.tensors), std::move(file.metadata));
      },
      "path"_a);
  // It empties `tensors`, so that each can be let go once it is written.
  module.def(
      "_save_safetensors",
      [](const std::filesystem::path& path, nb::typed<nb::dict, nb::str, Tensor> tensors,
         const Metadata& metadata, const std::map<std::string, DType>& dtypes) {
        auto taken = nb::cast<TensorMap>(tensors);
        tensors.clear();
        save_safetensors(path, std::move(taken), metadata, dtypes);
      },
      "path"_a, "tensors"_a, "metadata"_a, "dtypes"_a);
  module.def("_load_tensorbin", &load_tensorbin, "path"_a);
  module.def("_save_tensorbin", &save_tensorbin, "path"_a, "tensor"_a);
  module.def(
      "_convert_to_tensorbin",
      [](const std::filesystem::path& path, const Tensor& tensor, DType dtype) {
        const Rounding rounding =
            convert_to_tensorbin(path, tensor, dtype, /*waits_for_disk=*/false);
        return std::pair(rounding.largest_error, rounding.relative_error);
      },
      "path"_a, "tensor"_a, "dtype"_a);
}

}  // namespace tilewise::python
