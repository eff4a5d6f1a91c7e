#include "autodiff/node.hpp"

#include "autodiff/aliases.hpp"
#include "layout/algebra.hpp"

#include <tilewise/autodiff.hpp>

namespace tilewise::autodiff {
namespace {

std::atomic<std::uint64_t> nodes_made{0};

std::uint64_t sequence_of(const std::shared_ptr<Node>& node) { return node ? node->sequence : 0; }

}  // namespace

Node::Node(std::string_view op, const Tensor& result, std::vector<std::shared_ptr<Node>> inputs,
           std::shared_ptr<const Step> step)
    : op(op),
      sequence(++nodes_made),
      sizes(result.shape().sizes()),
      dtype(gradient_type(result.dtype())),
      layout(result.layout()),
      device(result.device()),
      is_leaf(step == nullptr),
      takes_any_order(is_leaf && !result.is_contiguous()),
      inputs(std::move(inputs)),
      step(std::move(step)),
      keeps_grad(is_leaf) {}

// A loop, because a long chain of destructors would overflow the stack.
Node::~Node() {
  thread_local std::vector<std::shared_ptr<Node>>* to_release = nullptr;
  if (to_release != nullptr) {
    std::ranges::move(inputs, std::back_inserter(*to_release));
    return;
  }
  to_release = &inputs;
  while (!inputs.empty()) {
    const std::shared_ptr<Node> input = std::move(inputs.back());
    inputs.pop_back();
  }
  to_release = nullptr;
}

const std::shared_ptr<Node>& Links::node(const Tensor& tensor) {
  Tensor::Data& data = *tensor.data_;
  // Whether the base has been written to, or has become a leaf, since the view was made.
  const auto is_stale = [&] {
    return data.base && std::atomic_ref(data.base_sequence).load() != sequence_of(data.base->node);
  };
  if (!is_stale()) return data.node;
  // To its callers this is a read, which several threads may do at once.
  static std::recursive_mutex renewal;
  const std::scoped_lock lock(renewal);
  if (is_stale()) {
    const Tensor viewed(data.base);
    if (viewed.storage() != tensor.storage()) data.base = nullptr;
    set_node(tensor, data.base && viewed.requires_grad() ? node_of_part(tensor, viewed) : nullptr);
  }
  return data.node;
}

void Links::set_node(const Tensor& tensor, std::shared_ptr<Node> node) {
  Tensor::Data& data = *tensor.data_;
  // `retain_grad` follows a tensor through writes.
  if (node && data.node && !data.node->is_leaf) {
    node->keeps_grad = std::exchange(data.node->keeps_grad, false);
  }
  data.node = std::move(node);
  data.viewed_without_grad = false;
  if (data.base)
    std::atomic_ref(data.base_sequence)
        .store(sequence_of(data.base->node), std::memory_order_release);
}

Tensor Links::base(const Tensor& tensor) {
  const auto& base = tensor.data_->base;
  return base && base->storage == tensor.storage() ? Tensor(base) : tensor;
}

void Links::link_view(const Tensor& view, const Tensor& viewed) {
  view.data_->viewed_without_grad = !is_grad_enabled() || viewed.data_->viewed_without_grad;
  if (!is_grad_enabled()) return;
  view.data_->base = viewed.data_->base ? viewed.data_->base : viewed.data_;
}

bool Links::is_exclusive(const Tensor& tensor) {
  return tensor.data_.use_count() == 1 && tensor.storage().use_count() == 1 &&
         !tensor.storage()->is_shared() && !overlaps_itself(tensor.view());
}

const std::shared_ptr<Node>& Links::any_node(const Tensor& tensor) {
  return tensor.requires_grad() ? node(tensor) : tensor.data_->frozen;
}

void Links::freeze(const Tensor& leaf) {
  leaf.data_->node->keeps_grad = false;
  leaf.data_->frozen = std::move(leaf.data_->node);
}

void Links::unfreeze(const Tensor& leaf) {
  Tensor::Data& data = *leaf.data_;
  data.base = nullptr;
  data.viewed_without_grad = false;
  data.node = data.frozen ? std::move(data.frozen) : std::make_shared<Node>("leaf", leaf);
  data.node->keeps_grad = true;
}

void Links::replace_elements(const Tensor& leaf, const Tensor& data) {
  Tensor::Data& own = *leaf.data_;
  std::shared_ptr<Node>& node = own.node ? own.node : own.frozen;
  if (node && own.shape != data.shape()) node = std::make_shared<Node>("leaf", data);
  if (node) {
    node->dtype = gradient_type(data.dtype());
    node->layout = data.layout();
    node->device = data.device();
    node->keeps_grad = own.node != nullptr;
    if (node->grad) node->grad = node->grad->to(node->gradient_options());
  }
  own.base = nullptr;
  own.storage = data.storage();
  own.dtype = data.dtype();
  own.layout = data.layout();
  own.padding = data.padding();
  own.shape = data.shape();
  own.view = data.view();
}

}  // namespace tilewise::autodiff
