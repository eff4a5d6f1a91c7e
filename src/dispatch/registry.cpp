#include "dispatch/registry.hpp"

#include "core/check.hpp"
#include "dispatch/builtin.hpp"
#include "dispatch/op.hpp"
#include "dispatch/plugins.hpp"

#include <fmt/ranges.h>

#include <atomic>

namespace tilewise {
namespace {

struct OpEntry {
  std::string_view name;
  const std::type_info* override_type;
};

/// Filled while the library loads, and only read afterwards.
std::vector<OpEntry>& ops() {
  static std::vector<OpEntry> entries;
  return entries;
}

/// Backends form a list that only grows, so reading it takes no lock, which a fork could catch
/// held.
struct Node {
  Backend backend;
  const Node* older;
};

const Node& cpu_node() {
  static const Node* const reference = new Node{make_reference_backend(), nullptr};
  static const Node* const cpu = new Node{make_cpu_backend(reference->backend), reference};
  return *cpu;
}

std::atomic<const Node*>& newest() {
  static std::atomic<const Node*> node{&cpu_node()};
  return node;
}

const Backend* find_backend(const Node* node, std::string_view name) {
  while (node != nullptr && node->backend.name() != name) node = node->older;
  return node == nullptr ? nullptr : &node->backend;
}

const Backend& backend_named(std::string_view name) {
  if (const auto reason = provide(name)) fail("backend", "'{}' is not usable: {}", name, *reason);
  const Backend* const backend = find_backend(newest(), name);
  if (backend == nullptr) {
    fail("backend", "there is no backend '{}'; these are usable: {}", name,
         fmt::join(backends(), ", "));
  }
  return *backend;
}

bool serves(const Backend& backend, Device device) {
  return std::ranges::find(backend.devices(), device) != backend.devices().end();
}

struct Choice {
  const Backend* backend = nullptr;
  Device device;
};

/// Coroutines close their scopes in any order, so this is a list and not a stack.
thread_local std::vector<std::pair<const BackendScope*, Choice>> open_scopes;
/// That of the newest open scope, where it is quick to read.
constinit thread_local Choice scoped;

}  // namespace

std::vector<const Backend*> registered_backends() {
  std::vector<const Backend*> all;
  for (const Node* node = newest(); node != nullptr; node = node->older)
    all.push_back(&node->backend);
  return all;
}

std::optional<std::string> provide(std::string_view name) {
  if (find_backend(newest(), name) != nullptr || !is_bundled_plugin(name)) return std::nullopt;
  return load_bundled_plugin(name);
}

std::size_t register_op(std::string_view name, const std::type_info& override_type) {
  ops().push_back({.name = name, .override_type = &override_type});
  return ops().size() - 1;
}

void fail_unimplemented(std::string_view op, const Backend& backend) {
  fail(op, "this primitive has no default, and backend '{}' did not take the call", backend.name());
}

Backend::Backend(std::string name, std::string_view fallback)
    : Backend(std::move(name), &backend_named(fallback)) {}

Backend::Backend(std::string name, const Backend* fallback)
    : name_(std::move(name)),
      fallback_(fallback),
      devices_(fallback != nullptr ? fallback->devices() : std::vector{Device::cpu()}) {}

void Backend::install(std::string_view op, const std::type_info& type,
                      std::shared_ptr<const void> kernel) {
  const auto entry = std::ranges::find(ops(), op, &OpEntry::name);
  if (entry == ops().end()) fail("override_op", "there is no op '{}'", op);
  if (*entry->override_type != type) {
    fail("override_op",
         "the kernel for '{}' must take the op's own parameter types and return an optional of "
         "its result, or bool if it has none",
         op);
  }
  overrides_.resize(ops().size());
  overrides_[entry - ops().begin()] = std::move(kernel);
}

void register_backend(Backend backend) {
  auto node = std::make_unique<Node>(Node{.backend = std::move(backend), .older = newest()});
  do {
    if (find_backend(node->older, node->backend.name()) != nullptr) {
      fail("register_backend", "there is a backend '{}' already", node->backend.name());
    }
  } while (!newest().compare_exchange_weak(node->older, node.get()));
  std::ignore = node.release();
}

std::map<std::string, std::string> unusable_backends() {
  std::map<std::string, std::string> reasons;
  for (const std::string_view name : bundled_plugins) {
    if (const auto reason = provide(name)) reasons.emplace(name, *reason);
  }
  return reasons;
}

std::vector<std::string> backends() {
  unusable_backends();
  std::vector<std::string> names;
  for (const Backend* backend : registered_backends()) names.push_back(backend->name());
  std::ranges::sort(names);
  return names;
}

const Backend& active_backend() {
  return scoped.backend != nullptr ? *scoped.backend : cpu_node().backend;
}

const Backend& backend_for(Device device) {
  if (scoped.backend != nullptr && serves(*scoped.backend, device)) return *scoped.backend;
  if (device.is_host()) return cpu_node().backend;
  // The oldest is the one that brought the device.
  const Backend* found = nullptr;
  for (const Node* node = newest(); node != nullptr; node = node->older) {
    if (serves(node->backend, device)) found = &node->backend;
  }
  if (found == nullptr) fail("device", "'{}' has no backend", device.name());
  return *found;
}

Device default_device() { return scoped.device; }

BackendScope::BackendScope(std::string_view name) {
  const bool names_device =
      name.find(':') != std::string_view::npos && find_backend(newest(), name) == nullptr;
  const Device device = names_device ? Device::named(name) : backend_named(name).devices().front();
  scoped = open_scopes
               .emplace_back(
                   this, Choice{names_device ? &backend_for(device) : &backend_named(name), device})
               .second;
}

BackendScope::~BackendScope() {
  std::erase_if(open_scopes, [&](const auto& scope) { return scope.first == this; });
  scoped = open_scopes.empty() ? Choice{} : open_scopes.back().second;
}

}  // namespace tilewise
