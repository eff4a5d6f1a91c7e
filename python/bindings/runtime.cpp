// Threads, backends and memory.

#include "bindings/ops.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <unistd.h>

namespace tilewise::python {
namespace {

struct OpenScope {
  explicit OpenScope(std::string_view name) : scope(std::in_place, name) {}
  std::optional<BackendScope> scope;
};

struct OpenFusion {
  std::optional<FusionScope> scope{std::in_place};
};

void* release_interpreter() { return PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr; }

void reacquire_interpreter(void* state) {
  try {
    PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  } catch (...) {
    // At exit, Python before 3.14 unwinds a daemon thread from here, which would end in a
    // destructor and abort. Later versions leave the thread waiting, as this does.
    while (true) pause();
  }
}

}  // namespace

void bind_runtime(nb::module_& module) {
  set_long_call_hooks({.begin = release_interpreter, .end = reacquire_interpreter});
  nb::class_<OpenScope>(module, "_BackendScope")
      .def(nb::init<std::string_view>(), "name"_a)
      .def("close", [](OpenScope& open) { open.scope.reset(); });
  nb::class_<OpenFusion>(module, "_FusionScope")
      .def(nb::init<>())
      .def("close", [](OpenFusion& open) { open.scope.reset(); });
  module.def("_backends", &backends);
  module.def("_unusable_backends", &unusable_backends);
  module.def("load_backend", &load_backend, "path"_a,
             "Loads a plug-in: a shared library that registers a backend.");
  module.def("default_device", &default_device,
             "Where this thread's new tensors go: the host, or the active backend's first device.");
  module.def(
      "active_backend", [] { return active_backend().name(); },
      "The name of the backend that this thread's ops run on.");
  module.def("get_num_threads", &get_num_threads, "The threads that one op may use.");
  module.def("set_num_threads", &set_num_threads, "count"_a,
             "Sets the threads that one op may use. Results do not depend on it.");
  module.def("instruction_sets", &instruction_sets,
             "The instruction sets that the cpu backend can use here, best first.");
  module.def("set_instruction_set", &set_instruction_set, "name"_a,
             "Makes the cpu backend use one of `instruction_sets()`. No op may be running.");
  module.def("empty_cache", &empty_cache,
             "Gives the freed buffers that are kept for reuse back to the system and the devices.");
}

}  // namespace tilewise::python
