#include "core/check.hpp"
#include "dispatch/builtin.hpp"
#include "dispatch/op.hpp"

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
  const Backend* const backend = find_backend(newest(), name);
  if (backend == nullptr) {
    fail("backend", "there is no backend '{}'; these are usable: {}", name,
         fmt::join(backends(), ", "));
  }
  return *backend;
}

/// Coroutines close their scopes in any order, so this is a list and not a stack.
thread_local std::vector<std::pair<const BackendScope*, const Backend*>> open_scopes;
/// That of the newest open scope, where it is quick to read.
thread_local const Backend* scoped_backend = nullptr;

}  // namespace

std::size_t register_op(std::string_view name, const std::type_info& override_type) {
  ops().push_back({.name = name, .override_type = &override_type});
  return ops().size() - 1;
}

void fail_unimplemented(std::string_view op, const Backend& backend) {
  fail(op, "this primitive has no default, and backend '{}' did not take the call", backend.name());
}

Backend::Backend(std::string name, std::string_view fallback)
    : Backend(std::move(name), &backend_named(fallback)) {}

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

std::vector<std::string> backends() {
  std::vector<std::string> names;
  for (const Node* node = newest(); node != nullptr; node = node->older) {
    names.push_back(node->backend.name());
  }
  std::ranges::sort(names);
  return names;
}

const Backend& active_backend() {
  return scoped_backend != nullptr ? *scoped_backend : cpu_node().backend;
}

BackendScope::BackendScope(std::string_view name) {
  scoped_backend = open_scopes.emplace_back(this, &backend_named(name)).second;
}

BackendScope::~BackendScope() {
  std::erase_if(open_scopes, [&](const auto& scope) { return scope.first == this; });
  scoped_backend = open_scopes.empty() ? nullptr : open_scopes.back().second;
}

}  // namespace tilewise
