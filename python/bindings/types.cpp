// Dtypes, layouts and devices.

#include <tilewise/driver.hpp>

#include "bindings/ops.hpp"

#include <fmt/format.h>

#include <sstream>

namespace tilewise::python {
namespace {

std::string layout_repr(Layout layout) {
  std::ostringstream out;
  out << "tilewise." << layout;
  return out.str();
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType", "The type of a tensor's elements.");
  for (int index = 0; index < dtype_count; ++index) {
    const auto dtype = static_cast<DType>(index);
    // A member called `bool` would shadow the builtin in the stub.
    dtypes.value(dtype == bool_ ? "bool_" : name(dtype).data(), dtype);
  }
  const auto repr = [](DType dtype) { return fmt::format("tilewise.{}", name(dtype)); };
  dtypes.def("__repr__", repr)
      .def("__str__", repr)
      .def_prop_ro("itemsize", &itemsize, "Bytes in one element.")
      .def_prop_ro("is_floating_point", &is_floating_point)
      .def_prop_ro("is_block_float", &is_block_float)
      .def_prop_ro("is_signed", &is_signed);
  module.def("promote_types", &promote_types, "type1"_a, "type2"_a,
             "The dtype of a result that is computed from both.");
}

void bind_layouts(nb::module_& module) {
  nb::class_<Layout>(module, "Layout", "The order of elements in memory: `ROW_MAJOR` or a `Tile`.")
      .def_prop_ro("is_tiled", &Layout::is_tiled)
      .def_prop_ro("height", &Layout::tile_height, "The rows of a tile; 1 for `ROW_MAJOR`.")
      .def_prop_ro("width", &Layout::tile_width, "The columns of a tile; 1 for `ROW_MAJOR`.")
      .def_prop_ro("transpose", &Layout::is_transposed)
      .def(
          "__eq__", [](Layout a, Layout b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](Layout layout) { return std::hash<std::string>()(layout_repr(layout)); })
      .def("__repr__", &layout_repr);
  module.attr("ROW_MAJOR") = Layout::row_major();
  module.attr("TILE") = Layout::tile();
  module.def("Tile", &Layout::tile, "height"_a = Layout::default_tile_size,
             "width"_a = Layout::default_tile_size, "transpose"_a = false,
             "A layout of tiles that are 1, 2, 4, 8, 16 or 32 high and 16 or 32 wide.\n\n"
             "`transpose` stores each tile column by column, and needs a height of 16 or 32.");
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "Where a tensor's memory is. Its name can stand for it.")
      .def(
          "__init__",
          [](Device* self, std::string_view name) { new (self) Device(Device::named(name)); },
          "name"_a)
      .def(
          "__eq__",
          [](Device self, nb::handle other) {
            if (nb::isinstance<Device>(other)) return self == nb::cast<Device>(other);
            const std::string_view name = self.name();
            return nb::cast(name).equal(other) ||
                   (name.ends_with(":0") && nb::cast(name.substr(0, name.size() - 2)).equal(other));
          },
          "other"_a.none())
      .def("__hash__", [](Device device) { return nb::hash(nb::cast(device.name())); })
      .def_prop_ro(
          "type", [](Device self) { return self.name().substr(0, self.name().find(':')); },
          "The name without its number.")
      .def_prop_ro(
          "index",
          [](Device self) {
            return self.is_host() ? std::nullopt : std::optional(self.driver()->dlpack_device()[1]);
          },
          "The number of a GPU.")
      .def("synchronize", &Device::synchronize,
           "Waits until the ops that were called on this device have run.")
      .def("__str__", &Device::name)
      .def("__repr__",
           [](Device device) { return fmt::format("tilewise.Device('{}')", device.name()); });
}

}  // namespace

void bind_types(nb::module_& module) {
  bind_dtypes(module);
  bind_layouts(module);
  bind_devices(module);
}

}  // namespace tilewise::python
