// Memory that is shared with NumPy, DLPack and the buffer protocol.

#include <tilewise/driver.hpp>

#include "bindings/ops.hpp"

#include <fmt/format.h>
#include <nanobind/ndarray.h>

namespace tilewise::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  Code code = is_signed(dtype) ? Code::Int : Code::UInt;
  if (is_floating_point(dtype)) code = dtype == bfloat16 ? Code::Bfloat : Code::Float;
  if (dtype == bool_) code = Code::Bool;
  return {.code = static_cast<std::uint8_t>(code),
          .bits = static_cast<std::uint8_t>(8 * itemsize(dtype)),
          .lanes = 1};
}

DType dtype_from(nb::dlpack::dtype wanted) {
  for (int index = 0; index < plain_dtype_count; ++index) {
    if (dlpack_dtype(static_cast<DType>(index)) == wanted) return static_cast<DType>(index);
  }
  throw TypeError(fmt::format(
      "from_dlpack: Tilewise has no dtype for {}elements of {} bits (DLPack type code {})",
      wanted.code == static_cast<int>(Code::Complex) ? "complex " : "", wanted.bits, wanted.code));
}

using DlpackDevice = std::array<int, 2>;

DlpackDevice dlpack_device(Device device) {
  return device.is_host() ? DlpackDevice{nb::device::cpu::value, 0}
                          : device.driver()->dlpack_device();
}

Device device_from(int type, int id) {
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type == nb::device::cuda::value) return Device::named(fmt::format("cuda:{}", id));
  throw ValueError(fmt::format(
      "from_dlpack: the memory is on DLPack device type {}, not on the cpu or on cuda", type));
}

/// Holds memory that another library uses on a stream of its own. Whichever side frees it may
/// hand it out again at once, so the work of both has to end first.
struct SharedOnDevice {
  // A device that has failed, or is out of reach after a fork, has no work left.
  ~SharedOnDevice() try { device.synchronize(); } catch (const DeviceError&) {
    return;
  }

  std::shared_ptr<const void> memory;
  Device device;
};

std::shared_ptr<const void> until_idle(std::shared_ptr<const void> memory, Device device) {
  if (device.is_host()) return memory;
  return std::shared_ptr<const SharedOnDevice>(new SharedOnDevice{std::move(memory), device});
}

template <class Array>
Tensor borrow_array(const Array& array) {
  const Device device = device_from(array.device_type(), array.device_id());
  const auto rank = static_cast<std::ptrdiff_t>(array.ndim());
  return borrow(const_cast<void*>(static_cast<const void*>(array.data())),
                Ints(array.shape_ptr(), array.shape_ptr() + rank),
                Ints(array.stride_ptr(), array.stride_ptr() + rank), dtype_from(array.dtype()),
                Array::ReadOnly ? Access::read_only : Access::read_write,
                until_idle(std::make_shared<const Array>(array), device), device);
}

Tensor from_dlpack(nb::handle source) {
  if (nb::ndarray<> array; nb::try_cast(source, array, false)) return borrow_array(array);
  if (nb::ndarray<nb::ro> array; nb::try_cast(source, array, false)) return borrow_array(array);
  // nanobind drops the producer's own error, which says why.
  if (nb::hasattr(source, "__dlpack__")) source.attr("__dlpack__")();
  throw TypeError(
      fmt::format("from_dlpack: {} does not export DLPack", nb::inst_name(source).c_str()));
}

/// The producer makes our stream wait for its own.
Tensor from_device_dlpack(nb::handle source, int type, int id) {
  const Device device = device_from(type, id);
  if (device.is_host()) return from_dlpack(source);
  const auto capsule = [&](auto... more) {
    return source.attr("__dlpack__")("stream"_a = device.driver()->dlpack_stream(),
                                     std::move(more)...);
  };
  try {
    return from_dlpack(capsule("max_version"_a = nb::make_tuple(1, 0)));
  } catch (const nb::python_error& error) {
    // The protocol's way to find a producer from before version 1.
    if (!error.matches(PyExc_TypeError)) throw;
    return from_dlpack(capsule());
  }
}

Tensor frombuffer(nb::handle buffer, const Shape& shape, DType dtype, Layout layout,
                  const Scalar& pad_value) {
  const nb::handle memoryview(reinterpret_cast<PyObject*>(&PyMemoryView_Type));
  const nb::object memory = memoryview(buffer);
  const bool empty = nb::cast<int64_t>(memory.attr("nbytes")) == 0;
  const Tensor bytes =
      empty ? zeros({0}, {uint8, Device::cpu()}) : from_dlpack(memory.attr("cast")("B"));
  return from_bytes(
      {static_cast<std::byte*>(bytes.data()), static_cast<std::size_t>(bytes.numel())}, shape,
      dtype, layout, bytes.storage()->access(), bytes.storage(),
      {.value = layout.is_tiled() ? pad_value : 0});
}

bool repeats_elements(const Tensor& tensor) {
  return std::ranges::any_of(
      tensor.view().axes, [](const Axis& axis) { return axis.extent > 1 && axis.stride() == 0; });
}

/// A row-major tensor's memory as an object of `Framework`.
template <class Framework>
nb::object share(const Tensor& tensor, DType as, bool writable, bool on_other_stream = false) {
  SmallVector<std::size_t, 8> sizes(tensor.shape().begin(), tensor.shape().end());
  Ints strides(tensor.ndim(), 0);
  // Other libraries tell dense arrays by their strides, those of dims of size 1 too.
  int64_t dense = 1;
  for (int dim = tensor.ndim() - 1; dim >= 0; --dim) {
    const Axis& axis = tensor.view().axes[dim];
    strides[dim] = axis.extent > 1 && tensor.numel() > 0 ? axis.stride() : dense;
    dense *= std::max<int64_t>(axis.extent, 1);
  }
  using Hold = std::shared_ptr<const void>;
  const Hold memory =
      writable ? Storage::hold(tensor.storage(), Storage::Hold::lent) : tensor.storage();
  const nb::capsule owner(new Hold(on_other_stream ? until_idle(memory, tensor.device()) : memory),
                          [](void* hold) noexcept { delete static_cast<Hold*>(hold); });
  const DlpackDevice device = dlpack_device(tensor.device());
  const auto wrap = [&]<class Array>() {
    return nb::cast(Array(tensor.data(), sizes.size(), sizes.data(), owner, strides.data(),
                          dlpack_dtype(as), device[0], device[1]),
                    nb::rv_policy::reference);
  };
  return writable ? wrap.template operator()<nb::ndarray<Framework>>()
                  : wrap.template operator()<nb::ndarray<Framework, nb::ro>>();
}

Tensor row_major_copy(const Tensor& tensor, Device device) {
  return empty(tensor.shape(), {is_block_float(tensor.dtype()) ? float32 : tensor.dtype(), device})
      .copy_(tensor.detach());
}

/// A write from outside would not be seen by the backward pass that is to read the memory.
bool is_read_only(const Tensor& tensor) {
  return tensor.storage()->access() == Access::read_only || tensor.storage()->is_saved();
}

bool needs_copy_to(Device device, const Tensor& tensor) {
  return tensor.layout().is_tiled() || tensor.device() != device;
}

nb::object to_numpy(const Tensor& self) {
  const Tensor plain =
      needs_copy_to(Device::cpu(), self) ? row_major_copy(self, Device::cpu()) : self;
  const bool writable = !is_read_only(plain) && !repeats_elements(plain);
  if (plain.dtype() != bfloat16) return share<nb::numpy>(plain, plain.dtype(), writable);
  return share<nb::numpy>(plain, uint16, writable)
      .attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

nb::object to_array(const Tensor& self, nb::handle dtype, std::optional<bool> copy) {
  const bool copied = needs_copy_to(Device::cpu(), self);
  if (copied && copy == false) {
    throw ValueError(
        "__array__: a tensor in tiles or on a GPU cannot become an array without a copy");
  }
  return nb::module_::import_("numpy").attr("array")(to_numpy(self), "dtype"_a = dtype,
                                                     "copy"_a = copied ? std::nullopt : copy);
}

nb::object to_dlpack(const Tensor& self, std::optional<std::intptr_t> stream,
                     nb::handle max_version, nb::handle dl_device, std::optional<bool> copy) {
  const Device device = dl_device.is_none()
                            ? self.device()
                            : device_from(nb::cast<int>(dl_device[0]), nb::cast<int>(dl_device[1]));
  const bool read_only = is_read_only(self);
  const bool marks_read_only = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  if (copy == false && (needs_copy_to(device, self) || (read_only && !marks_read_only))) {
    throw nb::buffer_error(
        "__dlpack__: a tensor that is tiled, read-only or on another device cannot be exported "
        "without a copy");
  }
  // PyTorch ignores the read-only mark, and aborts the process on a negative stride.
  const bool unsafe = read_only || std::ranges::any_of(self.view().axes, [](const Axis& axis) {
                        return axis.stride() < 0;
                      });
  const Tensor plain =
      needs_copy_to(device, self) || copy.value_or(unsafe) ? row_major_copy(self, device) : self;
  const bool writable = copy == true || !(read_only || repeats_elements(plain));
  const bool on_other_stream =
      !device.is_host() && stream && *stream != device.driver()->dlpack_stream();
  const nb::object array = share<nb::array_api>(plain, plain.dtype(), writable, on_other_stream);
  // With -1, the consumer orders the streams itself.
  if (on_other_stream && *stream != -1) device.driver()->precede(*stream);
  return array.attr("__dlpack__")("max_version"_a = max_version);
}

nb::bytes to_bytes(const Tensor& self) {
  const std::size_t size = self.nbytes();
  auto bytes =
      nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!bytes.is_valid()) throw nb::python_error();
  auto* const data = reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr()));
  self.write_bytes({data, size});
  return bytes;
}

}  // namespace

void bind_exchange(nb::module_& module, TensorClass& tensor) {
  module.def("_borrow", &from_dlpack, "source"_a);
  module.def("_borrow", &from_device_dlpack, "source"_a, "device_type"_a, "device_id"_a);
  module.def("frombuffer", &frombuffer, "buffer"_a, "shape"_a, "dtype"_a,
             "layout"_a.sig("ROW_MAJOR") = Layout::row_major(), "pad_value"_a = 0,
             "A tensor on bytes that are already in `layout`, padding included, without a copy.\n\n"
             "It is the inverse of `Tensor.tobytes`.");
  tensor
      .def("numpy", &to_numpy, nb::sig("def numpy(self) -> NDArray[typing.Any]"),
           "The logical values: the same memory if it is row-major and on the host, else a "
           "copy.\n\nBlock "
           "floats come as float32.")
      .def(
          "tolist",
          [](const Tensor& self) {
            return to_numpy(self.dtype() == bfloat16 ? self.to(float32) : self).attr("tolist")();
          },
          nb::sig("def tolist(self) -> typing.Any"), "The logical values as nested lists.")
      .def("tobytes", &to_bytes, "The bytes of the layout, padding included, as TT-NN stores them.")
      .def("__array__", &to_array,
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) "
                   "-> NDArray[typing.Any]"),
           "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", &to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def(
          "__dlpack_device__",
          [](const Tensor& self) {
            const DlpackDevice device = dlpack_device(self.device());
            return nb::make_tuple(device[0], device[1]);
          },
          nb::sig("def __dlpack_device__(self) -> tuple[int, int]"));
}

}  // namespace tilewise::python
