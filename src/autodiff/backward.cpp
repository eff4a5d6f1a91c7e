// The backward pass. It runs the newest node that is ready, so it retraces the forward pass and
// adds each gradient's terms in the same order every time.

#include "autodiff/backward.hpp"

#include <tilewise/autodiff.hpp>
#include <tilewise/operators.hpp>
#include <tilewise/ops/creation.hpp>

#include "autodiff/inputs.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

#include <deque>
#include <queue>
#include <unordered_map>

namespace tilewise {
namespace autodiff {
namespace {

/// A gradient that users get: dense, and apart from every other tensor. With `in_any_order` its
/// dims may lie as they do, channels last for example.
Tensor owned(Tensor grad, bool in_any_order) {
  grad.storage()->settle();
  const std::size_t stored = grad.storage()->size();
  const bool fills_storage =
      stored == grad.nbytes() || std::cmp_equal(stored, grad.numel() * itemsize(grad.dtype()));
  const bool is_dense =
      grad.is_contiguous() || (in_any_order && fills_storage && !overlaps_itself(grad.view()));
  if (Links::is_exclusive(grad) && is_dense) return grad;
  return in_any_order ? empty_like(grad).copy_(grad) : grad.clone();
}

class Pass {
 public:
  Pass(std::string_view op, const Tensors& outputs, const OptionalTensors& gradients) : op_(op) {
    if (!gradients.empty() && gradients.size() != outputs.size()) {
      fail(op, "there are {} outputs, but {} gradients of them", outputs.size(), gradients.size());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor seed = seed_of(outputs[i], gradients.empty() ? std::nullopt : gradients[i]);
      visit(roots_.emplace_back(node_of(outputs[i], "output")).get()).sum.add(seed);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): `visit` appends.
    for (std::size_t next = 0; next < visits_.size(); ++next) {
      for (const auto& input : visits_[next].node->inputs) {
        Visit* const found = input ? &visit(input.get()) : nullptr;
        visits_[next].inputs.push_back(found);
      }
    }
  }

  /// Adds to the `grad` of each tensor that keeps one.
  void fill_grads(bool retain_graph, const OnComplete& on_complete = nullptr) {
    for (Visit& visit : visits_) visit.is_goal = visit.node->keeps_grad;
    run(retain_graph, [&](Visit& visit, Tensor grad) {
      Node& node = *visit.node;
      std::unique_lock lock(node.mutex);
      if (node.grad) {
        // The graph itself may have saved the old sum.
        node.grad = node.grad->storage()->is_saved() ? * node.grad + grad : * node.grad += grad;
      } else {
        node.grad = owned(std::move(grad), node.takes_any_order);
      }
      lock.unlock();
      if (on_complete) on_complete(node);
    });
  }

  OptionalTensors gradients_of(const Tensors& inputs, bool retain_graph, bool allow_unused) {
    std::vector<Visit*> goals;
    for (const Tensor& input : inputs) {
      const auto found = index_.find(node_of(input, "input").get());
      if (found == index_.end() && !allow_unused) {
        fail<GradientError>(op_, "no output depends on input {}; allow_unused accepts that",
                            goals.size());
      }
      goals.push_back(found != index_.end() ? found->second : nullptr);
      if (goals.back() != nullptr) goals.back()->is_goal = true;
    }
    run(retain_graph,
        [](Visit& visit, Tensor grad) { visit.result = owned(std::move(grad), true); });
    OptionalTensors results;
    results.reserve(goals.size());
    for (const Visit* goal : goals)
      results.push_back(goal != nullptr ? goal->result : std::nullopt);
    return results;
  }

 private:
  struct Visit {
    Node* node;
    Sum sum;
    /// Null where no goal lies that way.
    SmallVector<Visit*, 3> inputs;
    int64_t consumers = 0;
    bool is_goal = false;
    bool leads_on = false;
    OptionalTensor result;
  };

  const std::shared_ptr<Node>& node_of(const Tensor& tensor, std::string_view role) const {
    if (!tensor.requires_grad() || !Links::node(tensor)) {
      fail<GradientError>(op_,
                          "the {} of shape {} does not require a gradient: nothing that it was "
                          "computed from does, or it was computed under no_grad",
                          role, text(tensor.shape()));
    }
    return Links::node(tensor);
  }

  Tensor seed_of(const Tensor& output, const OptionalTensor& gradient) const {
    if (!gradient && output.numel() != 1) {
      fail(op_, "an output of shape {} needs a gradient, as it has not one element",
           text(output.shape()));
    }
    if (gradient && gradient->shape() != output.shape()) {
      fail(op_, "the gradient of an output of shape {} has shape {}", text(output.shape()),
           text(gradient->shape()));
    }
    return gradient ? gradient->detach() : ones_like(output, gradient_type(output.dtype()));
  }

  Visit& visit(Node* node) {
    Visit*& found = index_[node];
    if (found == nullptr) found = &visits_.emplace_back(node, Sum(*node));
    return *found;
  }

  /// A node's step, once it is known to give the right gradient.
  std::shared_ptr<const Step> checked_step(Node& node, bool takes) const {
    const std::scoped_lock lock(node.mutex);
    if (!node.step) {
      fail<GradientError>(op_,
                          "an earlier pass has freed what {} saved; give that one retain_graph, or "
                          "detach what is carried over",
                          node.op);
    }
    for (const Guard& guard : node.step->guards) {
      if (guard.storage->version() != guard.version) {
        fail<GradientError>(op_,
                            "{} saved a tensor of shape {}, which has since been changed in place",
                            node.op, text(guard.sizes));
      }
    }
    // A step that has saved nothing costs nothing to keep, and views of leaves can then be reused.
    return takes && !node.step->guards.empty() ? std::move(node.step) : node.step;
  }

  /// Drops the paths that reach no goal, and checks the others before anything is written.
  void prune() {
    std::vector<Visit*> order;
    order.reserve(visits_.size());
    for (Visit& visit : visits_) order.push_back(&visit);
    std::ranges::sort(order, {}, [](const Visit* visit) { return visit->node->sequence; });
    for (Visit* visit : order) {
      for (Visit*& input : visit->inputs) {
        if (input != nullptr && !input->is_goal && !input->leads_on) input = nullptr;
        if (input == nullptr) continue;
        ++input->consumers;
        visit->leads_on = true;
      }
      if (visit->leads_on) checked_step(*visit->node, false);
    }
  }

  template <class Deliver>
  void run(bool retain_graph, const Deliver& deliver) {
    prune();
    // Leaves go as soon as they are ready, so that their sums are not held for long.
    std::priority_queue<std::pair<std::uint64_t, Visit*>> ready;
    const auto schedule = [&](Visit& visit) {
      ready.emplace(visit.leads_on ? visit.node->sequence : UINT64_MAX, &visit);
    };
    for (Visit& visit : visits_) {
      if (visit.consumers == 0 && (visit.leads_on || visit.is_goal)) schedule(visit);
    }
    while (!ready.empty()) {
      Visit& visit = *ready.top().second;
      ready.pop();
      OptionalTensor grad = visit.sum.take();
      if (!grad && visit.is_goal) grad = zeros(visit.node->sizes, visit.node->gradient_options());
      if (visit.is_goal) deliver(visit, visit.leads_on ? Tensor(*grad) : std::move(*grad));
      if (!visit.leads_on) continue;
      SmallVector<Sum*, 4> sums;
      for (Visit* input : visit.inputs) sums.push_back(input != nullptr ? &input->sum : nullptr);
      Inputs inputs(sums);
      if (const auto step = checked_step(*visit.node, !retain_graph); grad)
        step->rule(*grad, inputs);
      for (Visit* input : visit.inputs) {
        if (input != nullptr && --input->consumers == 0) schedule(*input);
      }
    }
  }

  std::string_view op_;
  NoGrad no_grad_;
  std::vector<std::shared_ptr<Node>> roots_;
  std::deque<Visit> visits_;
  std::unordered_map<const Node*, Visit*> index_;
  // No thread then waits for the interpreter's lock while it holds a node's.
  LongCall long_call_{parallel_bytes};
};

}  // namespace

void backward(const Tensor& output, const OnComplete& on_complete) {
  Pass("backward", {output}, {}).fill_grads(false, on_complete);
}

}  // namespace autodiff

void Tensor::backward(const OptionalTensor& gradient, bool retain_graph) const {
  autodiff::Pass("backward", {*this}, {gradient}).fill_grads(retain_graph);
}

OptionalTensors grad(const Tensors& outputs, const Tensors& inputs,
                     const OptionalTensors& grad_outputs, bool retain_graph, bool allow_unused) {
  return autodiff::Pass("grad", outputs, grad_outputs)
      .gradients_of(inputs, retain_graph, allow_unused);
}

}  // namespace tilewise
