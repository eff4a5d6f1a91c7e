#include "dispatch/plugins.hpp"

#include <tilewise/backend.hpp>

#include "core/check.hpp"

#include <dlfcn.h>

#include <mutex>
#include <set>

namespace tilewise {
namespace {

/// A library is never closed: its kernels may be running until the process ends.
std::optional<std::string> load(const std::filesystem::path& path) {
  // A plug-in may name another as its fallback.
  static std::recursive_mutex mutex;
  static std::set<void*> registered;
  const std::scoped_lock lock(mutex);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return dlerror();
  if (registered.contains(library)) return std::nullopt;
  void* const entry = dlsym(library, "tilewise_plugin");
  if (entry == nullptr) return "it does not define tilewise_plugin";
  try {
    reinterpret_cast<decltype(&tilewise_plugin)>(entry)();
  } catch (const std::exception& error) {
    return error.what();
  }
  registered.insert(library);
  return std::nullopt;
}

/// Found while the library loads, as the path may be relative to the working folder of that time.
const std::filesystem::path own_folder = [] {
  Dl_info info{};
  dladdr(&own_folder, &info);
  return std::filesystem::absolute(info.dli_fname).parent_path();
}();

}  // namespace

std::optional<std::string> load_bundled_plugin(std::string_view name) {
  const std::filesystem::path path = own_folder / fmt::format("libtilewise_{}.so", name);
  if (!exists(path))
    return fmt::format("this Tilewise was built without {}", path.filename().string());
  return load(path);
}

void load_backend(const std::filesystem::path& path) {
  if (const auto reason = load(absolute(path)))
    fail("load_backend", "{} is not usable: {}", path.string(), *reason);
}

}  // namespace tilewise
