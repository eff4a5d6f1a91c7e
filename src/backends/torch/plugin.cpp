#include <tilewise/backend.hpp>

#include "backends/torch/abi.hpp"
#include "backends/torch/overrides.hpp"
#include "core/fork.hpp"

namespace tilewise::aten {
namespace {

/// ATen's threads are GNU OpenMP's, which a child of fork would wait for without end.
template <class Answer, class... Args>
auto unless_forked(Answer (*kernel)(Args...)) {
  return [kernel](Args... args) { return fork_depth() > 0 ? Answer() : kernel(args...); };
}

Backend make_backend() {
  Backend backend("torch");
  backend.override_op("narrow", unless_forked(narrow));
  backend.override_op("permute", unless_forked(permute));
  backend.override_op("chunk", unless_forked(chunk));
  backend.override_op("cat", unless_forked(cat));
  backend.override_op("map", unless_forked(map));
  backend.override_op("reduce", unless_forked(reduce));
  backend.override_op("scan", unless_forked(scan));
  backend.override_op("softmax", unless_forked(softmax));
  backend.override_op("matmul", unless_forked(matmul));
  backend.override_op("layer_norm", unless_forked(layer_norm));
  backend.override_op("group_norm", unless_forked(group_norm));
  return backend;
}

}  // namespace
}  // namespace tilewise::aten

extern "C" void tilewise_plugin() {
  using namespace tilewise;
  aten::abi();  // Throws if there is no usable LibTorch.
  register_backend(aten::make_backend());
}
