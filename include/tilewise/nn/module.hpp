#pragma once

#include <tilewise/files.hpp>
#include <tilewise/value.hpp>

namespace tilewise::nn {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// What `load_state_dict` has left out.
struct Mismatch {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// A tree of named parameters, buffers and other modules. A name in a child is `child.name`.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// A module of one input overrides this.
  virtual Tensor forward(const Tensor& input);
  Tensor operator()(const Tensor& input) { return forward(input); }

  /// A buffer is state that is not trained. A transient one is not in the `state_dict`.
  enum class Role : std::uint8_t { parameter, buffer, transient };

  /// Each replaces whatever had the name. Giving two modules one tensor ties their weights.
  Tensor register_parameter(const std::string& name, const Tensor& leaf, bool requires_grad = true);
  Tensor register_buffer(const std::string& name, const Tensor& tensor, bool persistent = true);
  template <std::derived_from<Module> Child>
  std::shared_ptr<Child> register_module(const std::string& name, std::shared_ptr<Child> child) {
    add_child(name, child);
    return child;
  }
  /// Makes a child from the arguments of its constructor.
  template <std::derived_from<Module> Child, class... Args>
  std::shared_ptr<Child> add(const std::string& name, Args&&... args) {
    return register_module(name, std::make_shared<Child>(std::forward<Args>(args)...));
  }
  void unregister(std::string_view name);

  /// This module's own tensor or child, if it has one of that name.
  OptionalTensor tensor(std::string_view name) const;
  std::shared_ptr<Module> child(std::string_view name) const;
  const std::vector<std::pair<std::string, std::shared_ptr<Module>>>& children() const {
    return children_;
  }

  /// In the order of registration, a module's own first. A tied tensor is listed once.
  Tensors parameters() const;
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;
  /// The parameters and the persistent buffers, detached but not copied, under all their names.
  NamedTensors named_state() const;
  TensorMap state_dict() const;
  /// Copies the values in, converting dtypes and layouts. Nothing is written if a shape differs or,
  /// with `strict`, a name is missing or unknown. One name is enough for a tied tensor.
  Mismatch load_state_dict(const TensorMap& state, bool strict = true);

  bool training() const { return training_; }
  void train(bool mode = true);
  void eval() { train(false); }
  void zero_grad(bool set_to_none = true);
  /// Converts parameters so that every handle to them sees it, and replaces buffers. Only floats
  /// change their dtype.
  void to(const Options& options);

 private:
  struct Entry {
    std::string name;
    Tensor tensor;
    Role role;
  };

  Tensor add_tensor(const std::string& name, const Tensor& tensor, Role role);
  void add_child(const std::string& name, std::shared_ptr<Module> child);
  bool contains(const Module& module) const;
  void collect(const std::string& prefix, std::vector<Entry>& entries) const;
  std::vector<Entry> all_entries() const;
  NamedTensors distinct(bool parameters) const;

  std::vector<Entry> entries_;
  std::vector<std::pair<std::string, std::shared_ptr<Module>>> children_;
  bool training_ = true;
};

/// Children that are named by their index.
class ModuleList : public Module {
 public:
  ModuleList(std::initializer_list<std::shared_ptr<Module>> modules = {}) {
    for (const auto& module : modules) push_back(module);
  }
  void push_back(std::shared_ptr<Module> module) {
    register_module(std::to_string(size()), std::move(module));
  }
  std::size_t size() const { return children().size(); }
  Module& operator[](std::size_t index) const { return *children().at(index).second; }
};

/// Runs its children one after another.
class Sequential : public ModuleList {
 public:
  using ModuleList::ModuleList;
  Tensor forward(const Tensor& input) override;
};

}  // namespace tilewise::nn
