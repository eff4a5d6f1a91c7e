#pragma once

// The graph. A tensor holds its node, and a node those of its inputs, so there is no tape: a graph
// lives as long as a tensor that was computed through it.

#include <tilewise/value.hpp>

#include <functional>
#include <mutex>
#include <utility>

namespace tilewise::autodiff {

class Inputs;

/// Gives the inputs of an op their parts of the gradient of its result.
using Rule = std::function<void(const Tensor& grad, Inputs& inputs)>;

/// A storage that a rule reads.
struct Guard {
  std::shared_ptr<void> hold;
  const Storage* storage;
  std::uint64_t version;
  Ints sizes;
};

constexpr DType gradient_type(DType dtype) { return is_block_float(dtype) ? float32 : dtype; }

struct Step {
  Rule rule;
  std::vector<Guard> guards;
};

struct Node {
  /// `op` is a literal. A leaf has no step.
  Node(std::string_view op, const Tensor& result, std::vector<std::shared_ptr<Node>> inputs = {},
       std::shared_ptr<const Step> step = nullptr);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Options gradient_options() const { return {dtype, layout, device}; }

  const std::string_view op;
  /// Above that of every input.
  const std::uint64_t sequence;
  const Ints sizes;
  /// Those of the gradient. A leaf's change when it is converted.
  DType dtype;
  Layout layout;
  Device device;
  const bool is_leaf;
  /// The gradient of a leaf that is a view need not be in row-major order either.
  const bool takes_any_order;
  /// Null for an input that requires no gradient.
  std::vector<std::shared_ptr<Node>> inputs;

  /// Guards the rest.
  std::mutex mutex;
  /// Null after a backward pass that has freed it.
  std::shared_ptr<const Step> step;
  bool keeps_grad;
  OptionalTensor grad;
};

/// The links from tensors to the graph, and from views to their bases.
class Links {
 public:
  /// Null if the tensor requires no gradient.
  static const std::shared_ptr<Node>& node(const Tensor& tensor);
  static void set_node(const Tensor& tensor, std::shared_ptr<Node> node);

  /// The tensor that this is a view of, else the tensor itself.
  static Tensor base(const Tensor& tensor);
  static void link_view(const Tensor& view, const Tensor& viewed);
  static bool was_viewed_without_grad(const Tensor& tensor) {
    return tensor.data_->viewed_without_grad;
  }

  /// Whether nothing but this handle can see a write to the elements.
  static bool is_exclusive(const Tensor& tensor);

  /// A leaf's node, also while it requires no gradient.
  static const std::shared_ptr<Node>& any_node(const Tensor& tensor);
  static void freeze(const Tensor& leaf);
  static void unfreeze(const Tensor& leaf);
  static void replace_elements(const Tensor& leaf, const Tensor& data);
};

}  // namespace tilewise::autodiff
