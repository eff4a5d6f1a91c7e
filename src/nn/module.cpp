#include <tilewise/autodiff.hpp>
#include <tilewise/nn/module.hpp>
#include <tilewise/optim.hpp>

#include "ops/support.hpp"

#include <fmt/ranges.h>

#include <set>

namespace tilewise::nn {
namespace {

using Child = std::pair<std::string, std::shared_ptr<Module>>;

void check_name(const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos)
    fail("Module", "a name must not be empty or have a dot, as '{}' does", name);
}

}  // namespace

Tensor Module::forward(const Tensor& /*input*/) {
  fail<TypeError>("forward", "this module has no forward of one tensor");
}

Tensor Module::register_parameter(const std::string& name, const Tensor& leaf, bool requires_grad) {
  if (!leaf.is_leaf())
    fail("Module", "parameter '{}' must be a leaf, not the result of an op; detach it", name);
  return add_tensor(name, leaf.requires_grad_(requires_grad), Role::parameter);
}

Tensor Module::register_buffer(const std::string& name, const Tensor& tensor, bool persistent) {
  return add_tensor(name, tensor, persistent ? Role::buffer : Role::transient);
}

Tensor Module::add_tensor(const std::string& name, const Tensor& tensor, Role role) {
  check_name(name);
  if (const auto old = std::ranges::find(entries_, name, &Entry::name); old != entries_.end()) {
    *old = {name, tensor, role};
  } else {
    unregister(name);
    entries_.push_back({name, tensor, role});
  }
  return tensor;
}

void Module::add_child(const std::string& name, std::shared_ptr<Module> child) {
  check_name(name);
  if (!child || child->contains(*this))
    fail("Module", "child '{}' is null, or contains its parent", name);
  if (const auto old = std::ranges::find(children_, name, &Child::first); old != children_.end()) {
    old->second = std::move(child);
  } else {
    unregister(name);
    children_.emplace_back(name, std::move(child));
  }
}

bool Module::contains(const Module& module) const {
  return this == &module || std::ranges::any_of(children_, [&](const Child& child) {
           return child.second->contains(module);
         });
}

void Module::unregister(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.name == name; });
  std::erase_if(children_, [&](const Child& child) { return child.first == name; });
}

OptionalTensor Module::tensor(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found != entries_.end() ? OptionalTensor(found->tensor) : std::nullopt;
}

std::shared_ptr<Module> Module::child(std::string_view name) const {
  const auto found = std::ranges::find(children_, name, &Child::first);
  return found != children_.end() ? found->second : nullptr;
}

void Module::collect(const std::string& prefix, std::vector<Entry>& entries) const {
  for (const Entry& entry : entries_)
    entries.push_back({prefix + entry.name, entry.tensor, entry.role});
  for (const auto& [name, child] : children_) child->collect(prefix + name + '.', entries);
}

std::vector<Module::Entry> Module::all_entries() const {
  std::vector<Entry> entries;
  collect("", entries);
  return entries;
}

NamedTensors Module::distinct(bool parameters) const {
  NamedTensors named;
  std::set<const void*> seen;
  for (const auto& [name, tensor, role] : all_entries()) {
    if ((role == Role::parameter) == parameters && seen.insert(tensor.id()).second)
      named.emplace_back(name, tensor);
  }
  return named;
}

NamedTensors Module::named_parameters() const { return distinct(true); }
NamedTensors Module::named_buffers() const { return distinct(false); }

Tensors Module::parameters() const {
  Tensors tensors;
  for (const auto& [name, tensor] : named_parameters()) tensors.push_back(tensor);
  return tensors;
}

NamedTensors Module::named_state() const {
  NamedTensors state;
  for (const auto& [name, tensor, role] : all_entries()) {
    if (role != Role::transient) state.emplace_back(name, tensor.detach());
  }
  return state;
}

TensorMap Module::state_dict() const {
  const NamedTensors state = named_state();
  return {state.begin(), state.end()};
}

Mismatch Module::load_state_dict(const TensorMap& state, bool strict) {
  constexpr std::string_view op = "load_state_dict";
  std::vector<Entry> entries = all_entries();
  std::erase_if(entries, [](const Entry& entry) { return entry.role == Role::transient; });
  std::set<const void*> given;
  TensorMap unused = state;
  for (const auto& [name, tensor, role] : entries) {
    if (unused.erase(name) == 0) continue;
    if (state.at(name).shape() != tensor.shape()) {
      fail(op, "'{}' has shape {} in the module, but {} in the state", name, text(tensor.shape()),
           text(state.at(name).shape()));
    }
    require_writable(op, tensor);
    given.insert(tensor.id());
  }
  Mismatch mismatch;
  for (const Entry& entry : entries) {
    if (!given.contains(entry.tensor.id())) mismatch.missing_keys.push_back(entry.name);
  }
  for (const auto& [name, tensor] : unused) mismatch.unexpected_keys.push_back(name);
  if (strict && (!mismatch.missing_keys.empty() || !unused.empty())) {
    fail(op, "the state lacks {}, and the module lacks {}", mismatch.missing_keys,
         mismatch.unexpected_keys);
  }
  const NoGrad no_grad;
  for (const auto& [name, tensor, role] : entries) {
    if (state.contains(name)) tensor.copy_(state.at(name));
  }
  return mismatch;
}

void Module::train(bool mode) {
  training_ = mode;
  for (const auto& [name, child] : children_) child->train(mode);
}

void Module::zero_grad(bool set_to_none) { optim::zero_grad(parameters(), set_to_none); }

void Module::to(const Options& options) {
  if (options.dtype) require_float("Module.to", *options.dtype);
  for (auto& [name, tensor, role] : entries_) {
    Options wanted = options;
    if (!is_floating_point(tensor.dtype())) wanted.dtype.reset();
    if (role == Role::parameter) {
      tensor.set_data(tensor.detach().to(wanted));
    } else {
      tensor = tensor.to(wanted);
    }
  }
  for (const auto& [name, child] : children_) child->to(options);
}

Tensor Sequential::forward(const Tensor& input) {
  Tensor value = input;
  for (const auto& [name, child] : children()) value = child->forward(value);
  return value;
}

}  // namespace tilewise::nn
