#include "bindings/ops.hpp"

namespace tilewise::python {

std::vector<OpFamily::Bind>& OpFamily::all() {
  static std::vector<Bind> families;
  return families;
}

}  // namespace tilewise::python

NB_MODULE(_native, module) {
  using namespace tilewise::python;

  // nanobind translates the other errors by their standard base classes.
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const tilewise::TypeError& wrong_type) {
      PyErr_SetString(PyExc_TypeError, wrong_type.what());
    } catch (const std::filesystem::filesystem_error& failure) {
      errno = failure.code().value();
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, failure.path1().c_str());
    }
  });
  // Tensors that other libraries still hold at exit are not leaks.
  nb::set_leak_warnings(false);

  module.attr("__version__") = TILEWISE_VERSION;
  bind_types(module);
  bind_runtime(module);
  TensorClass tensor(module, "Tensor", nb::is_weak_referenceable(),
                     "An array of any rank, row-major or in tiles. Make one with `asarray`.");
  bind_tensor(module, tensor);
  bind_indexing(tensor);
  bind_exchange(module, tensor);
  bind_autodiff(module, tensor);
  bind_training(module);
  bind_files(module);
  for (const OpFamily::Bind bind : OpFamily::all()) bind(module, tensor);
}
