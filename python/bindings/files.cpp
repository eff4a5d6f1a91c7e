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
  module.def("_save_safetensors", &save_safetensors, "path"_a, "tensors"_a, "metadata"_a);
}

}  // namespace tilewise::python
