#include "autodiff/recorder.hpp"

#include "autodiff/aliases.hpp"
#include "core/check.hpp"
#include "layout/algebra.hpp"

namespace tilewise {
namespace {

using autodiff::Links;

thread_local bool grad_enabled = true;

/// Broadcast dims stay broadcast.
Tensor snapshot(const Tensor& tensor) {
  const Tensor distinct = tensor.with_view(without_repeats(tensor.view()));
  const Tensor copy = is_block_float(tensor.dtype()) ? distinct.to(bfloat16) : distinct.clone();
  return copy.with_view(repeated_view(copy.view(), tensor.shape().sizes()));
}

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
bool set_grad_enabled(bool enabled) { return std::exchange(grad_enabled, enabled); }

void Recorder::start(std::string_view op, std::span<const Value> inputs, const Tensor* target) {
  if (!grad_enabled || (target != nullptr && !is_floating_point(target->dtype()))) return;
  if (target != nullptr) {
    if (const Tensor base = Links::base(*target); base.requires_grad() && base.is_leaf()) {
      fail<GradientError>(
          op,
          "the tensor of shape {} is {}a leaf that requires a gradient; write to it "
          "under no_grad, or to a clone",
          text(target->shape()), base.is(*target) ? "" : "a view of ");
    }
    if (Links::was_viewed_without_grad(*target)) {
      fail<GradientError>(op,
                          "the view of shape {} was made under no_grad, so its base would not get "
                          "the gradient of this write; make the view outside no_grad",
                          text(target->shape()));
    }
  }
  op_ = op;
  target_ = target;
  inputs_.reserve(inputs.size());
  for (const Value& input : inputs) {
    inputs_.push_back(input.tensor() != nullptr ? Links::node(*input.tensor()) : nullptr);
  }
  no_grad_.emplace();
}

Tensor Recorder::save(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.storage();
  guards_.push_back({.hold = Storage::hold(storage, Storage::Hold::saved),
                     .storage = storage.get(),
                     .version = storage->version(),
                     .sizes = tensor.shape().sizes()});
  // Another library's writes cannot be seen.
  return storage->is_shared() ? snapshot(tensor) : tensor.detach();
}

Tensor Recorder::save_before_write(const Tensor& tensor) {
  const bool changes = target_ != nullptr && target_->storage() == tensor.storage();
  return save(changes ? snapshot(tensor) : tensor);
}

void Recorder::finish(const Tensor& result, autodiff::Rule rule) {
  if (!is_floating_point(result.dtype())) return;
  auto node = std::make_shared<autodiff::Node>(
      op_, result, std::move(inputs_),
      std::make_shared<const autodiff::Step>(std::move(rule), std::move(guards_)));
  if (const Tensor base = Links::base(result); target_ != nullptr && !base.is(result)) {
    Links::set_node(base, node_after_write(base, result, std::move(node)));
  } else {
    Links::set_node(result, std::move(node));
  }
}

}  // namespace tilewise
