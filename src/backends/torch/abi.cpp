#include "backends/torch/abi.hpp"

#include "core/check.hpp"

#include <dlfcn.h>

namespace tilewise::aten {
namespace {

constexpr std::string_view backend_name = "torch";

std::string version_text(std::uint64_t version) {
  return fmt::format("{}.{}", version >> 56, version >> 48 & 0xff);
}

/// The loader matches the name against what is loaded already, so this is Python's copy if there
/// is one.
void* open_library() {
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    fail<std::runtime_error>(backend_name,
                             "LibTorch is neither loaded nor on the library path ({})", dlerror());
  }
  const auto version =
      reinterpret_cast<std::uint64_t (*)()>(dlsym(library, "aoti_torch_abi_version"));
  if (version == nullptr || version() < oldest_version) {
    fail<std::runtime_error>(
        backend_name, "LibTorch must be {} or newer, not {}", version_text(oldest_version),
        version != nullptr ? version_text(version()) : "one with no stable ABI");
  }
  return library;
}

}  // namespace

void* symbol(const char* name) {
  static void* const library = open_library();
  void* const address = dlsym(library, name);
  if (address == nullptr) fail<std::runtime_error>(backend_name, "LibTorch has no {}", name);
  return address;
}

void throw_last_error() {
  const std::string_view message = ask<const char*>("torch_exception_get_what_without_backtrace");
  // The ABI passes on an exception's text, but not its type.
  if (message.find("can't allocate memory") != std::string_view::npos)
    fail<MemoryError>(backend_name, "{}", message);
  fail<std::runtime_error>(backend_name, "ATen failed: {}", message);
}

Abi::Abi() {
  for (const DType dtype :
       {float32, float64, float16, bfloat16, int8, int16, int32, int64, uint8, bool_}) {
    const std::string getter = fmt::format("aoti_torch_dtype_{}", name(dtype));
    dtypes[static_cast<int>(dtype)] = ask<int32_t>(getter.c_str());
  }
}

const Abi& abi() {
  static const Abi functions;
  return functions;
}

}  // namespace tilewise::aten
