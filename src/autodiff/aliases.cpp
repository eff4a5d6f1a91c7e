#include "autodiff/aliases.hpp"

#include <tilewise/operators.hpp>
#include <tilewise/ops/reductions.hpp>

#include "autodiff/inputs.hpp"
#include "core/check.hpp"
#include "layout/algebra.hpp"

namespace tilewise::autodiff {
namespace {

/// A view and its base, moved to the start of a storage that holds just the base.
class Geometry {
 public:
  Geometry(const Tensor& view, const Tensor& base)
      : part_(view.view()),
        whole_(base.view()),
        dtype_(gradient_type(base.dtype())),
        layout_(base.layout()),
        device_(base.device()) {
    if (overlaps_itself(whole_)) {
      fail<GradientError>("backward",
                          "elements of the tensor of shape {} share memory, so those of a view "
                          "cannot be told apart; clone it first",
                          text(base.shape()));
    }
    if (base.numel() == 0) return;
    const auto [lowest, highest] = reach(whole_);
    part_.base -= lowest;
    whole_.base -= lowest;
    elements_ = highest - lowest + 1;
  }

  Tensor new_whole() const {
    return Tensor::unchecked(std::make_shared<Storage>(elements_ * itemsize(dtype_), device_),
                             dtype_, layout_, whole_);
  }
  bool fits(const Tensor& whole) const { return whole.view() == whole_; }
  /// The view's elements in `whole`, each once.
  Tensor part_of(const Tensor& whole) const { return whole.with_view(without_repeats(part_)); }

 private:
  View part_;
  View whole_;
  DType dtype_;
  Layout layout_;
  Device device_;
  int64_t elements_ = 0;
};

std::shared_ptr<const Step> step_of(Rule rule) {
  return std::make_shared<const Step>(Step{.rule = std::move(rule)});
}

}  // namespace

std::shared_ptr<Node> node_of_part(const Tensor& view, const Tensor& base) {
  return std::make_shared<Node>(
      "view", view, std::vector{Links::node(base)},
      step_of([geometry = Geometry(view, base)](const Tensor& grad, Inputs& inputs) {
        const Tensor whole = geometry.new_whole().fill_(0);
        const Tensor part = geometry.part_of(whole);
        part.copy_(summed_to(grad, part.shape().sizes()));
        inputs.add(0, whole);
      }));
}

std::shared_ptr<Node> node_after_write(const Tensor& base, const Tensor& view,
                                       std::shared_ptr<Node> written) {
  return std::make_shared<Node>(
      "write to a view", base, std::vector{Links::node(base), std::move(written)},
      step_of([geometry = Geometry(view, base)](const Tensor& grad, Inputs& inputs) {
        // In place, a loop that fills a tensor row by row costs no more than the rows.
        const Tensor whole = geometry.fits(grad) && Links::is_exclusive(grad)
                                 ? grad
                                 : geometry.new_whole().copy_(grad);
        const Tensor part = geometry.part_of(whole);
        if (inputs.wanted(1)) inputs.add(1, part.clone());
        if (!inputs.wanted(0)) return;
        part.fill_(0);
        inputs.add(0, whole);
      }));
}

}  // namespace tilewise::autodiff
