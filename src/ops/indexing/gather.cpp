// Reads and writes along one dim.

#include <tilewise/ops.hpp>

#include "core/dtype_kinds.hpp"
#include "ops/block_floats.hpp"
#include "ops/indexing/indices.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

using primitives::Indexed;

/// The slices of `dim` that `indices` lists, with its dims in the place of `dim`.
Indexed slices_of(const Tensor& input, int dim, const Tensor& indices) {
  Indexed slices{.operand = input, .axis = input.view().axes[dim], .index = indices};
  auto& axes = slices.operand.view.axes;
  axes.erase_at(dim);
  for (int i = 0; i < indices.ndim(); ++i)
    axes.insert_at(dim + i, Axis::plain(indices.shape()[i], 0));
  for (int i = dim + 1; i < input.ndim(); ++i) slices.index.view.axes.push_back(Axis{});
  slices.index.view = repeated_view(slices.index.view, slices.operand.view.extents());
  return slices;
}

Tensor take(std::string_view op, const Tensor& input, int dim, const Tensor& indices, Layout layout,
            std::optional<int64_t> frozen);

/// A few slices of a large table are decoded by themselves.
Tensor take_packed(std::string_view op, const Tensor& input, int dim, const Tensor& indices,
                   Layout layout, std::optional<int64_t> frozen) {
  if (input.requires_grad() || input.numel() == 0 ||
      indices.numel() * (input.numel() / input.shape()[dim] + 4096) * 4 > input.numel()) {
    return take(op, unpacked(input), dim, indices, layout, frozen);
  }
  Ints sizes = input.shape().sizes();
  sizes[dim] = indices.numel();
  const Tensor slices = empty(sizes, {bfloat16, input.device()});
  for (int64_t i = 0; const int64_t index : indices.to_vector<int64_t>())
    select(slices, dim, i++).copy_(select(input, dim, index));
  return take(op, slices, dim, numbered(indices.shape(), input.device()), layout, std::nullopt);
}

/// Slice `frozen`, if any, gets no gradient.
Tensor take(std::string_view op, const Tensor& input, int dim, const Tensor& indices, Layout layout,
            std::optional<int64_t> frozen) {
  const Tensor checked =
      checked_indices(op, indices, input.shape()[dim], Negatives::refused, input.device());
  if (is_packed(input))
    return repacked(take_packed(op, input, dim, checked, layout, frozen), input.dtype());
  const Indexed source = slices_of(input, dim, checked);
  Tensor output =
      new_tensor(op, source.operand.view.extents(), input.dtype(), layout, input.device());
  primitives::gather(output, source);
  if (Recorder recorder(op, {input}); recorder) {
    recorder.finish(
        output, [=, places = recorder.save(checked)](const Tensor& grad, Inputs& inputs) {
          inputs.scatter(0, [&](const Tensor& total) {
            const Tensor terms =
                frozen ? masked_fill(grad, unsqueeze(eq(places, *frozen), -1), 0) : grad;
            primitives::scatter(slices_of(total, dim, places), terms.to(total.dtype()), true);
          });
        });
  }
  return output;
}

/// A tensor of rank 0 counts as one element of one dim.
Tensor at_least_1d(const Tensor& tensor) {
  return tensor.ndim() > 0 ? tensor : tensor.with_view(repeated_view(tensor.view(), {1}));
}

/// The corner of `tensor` that `index` covers. Dim `skipped`, if any, is left as it is.
View covered(std::string_view op, std::string_view what, const Tensor& tensor, const Tensor& index,
             int skipped) {
  View view = at_least_1d(tensor).view();
  const Shape shape = at_least_1d(index).shape();
  bool fits = view.rank() == shape.rank();
  for (int dim = 0; fits && dim < shape.rank(); ++dim) {
    if (dim == skipped) continue;
    fits = shape[dim] <= view.axes[dim].extent;
    view.slice(dim, 0, shape[dim]);
  }
  if (!fits) {
    fail(op, "the index of shape {} must have the rank of the {} of shape {}, and no larger dim{}",
         text(index.shape()), what, text(tensor.shape()),
         skipped < 0 ? "" : " but the indexed one");
  }
  return view;
}

/// `input`, with the positions on `dim` that `index` gives. `index` holds them, checked,
/// afterwards.
Indexed along(std::string_view op, const Tensor& input, int64_t dim, Tensor& index) {
  const int axis = resolve_dim(op, input.shape(), dim);
  View view = covered(op, "input", input, index, axis);
  const Axis indexed = view.axes[axis];
  index =
      at_least_1d(checked_indices(op, index, indexed.extent, Negatives::refused, input.device()));
  view.axes[axis] = Axis::plain(index.shape()[axis], 0);
  return {.operand = {input, view}, .axis = indexed, .index = index};
}

/// Sums of halves would stall if each step were rounded, so a slab at a time is widened.
void add_in_float32(const Indexed& target, const Operand& source, int axis) {
  Operand whole = target.operand;
  whole.view.axes[axis] = target.axis;
  int cut = -1;
  for (int dim = 0; dim < whole.view.rank(); ++dim) {
    if (dim != axis && (cut < 0 || whole.view.axes[dim].extent > whole.view.axes[cut].extent))
      cut = dim;
  }
  const int64_t extent = cut < 0 ? 1 : whole.view.axes[cut].extent;
  const int64_t step =
      std::max<int64_t>(1, 65536 * part_scale(whole.device()) * extent /
                               std::max(whole.view.volume(), source.view.volume()));
  for (int64_t first = 0; first < extent; first += step) {
    const auto slab = [&](Operand operand) {
      if (cut >= 0) operand.view.slice(cut, first, std::min(step, extent - first));
      return operand;
    };
    const auto widened = [](const Operand& halves) {
      Tensor wide = new_tensor("scatter_add", halves.view.extents(), float32, Layout::row_major(),
                               halves.device());
      transfer(wide, halves);
      return wide;
    };
    const Tensor sums = widened(slab(whole));
    Indexed places{.operand = sums, .axis = sums.view().axes[axis], .index = slab(target.index)};
    places.operand.view.axes[axis] = target.operand.view.axes[axis];
    primitives::scatter(places, widened(slab(source)), true);
    transfer(slab(whole), sums);
  }
}

autodiff::Rule scatter_rule(const Tensor& positions, int64_t dim, bool accumulates) {
  return [=](const Tensor& grad, Inputs& inputs) {
    inputs.add_to_part(1, [&](const Tensor& total) {
      Tensor terms = gather(grad, dim, positions);
      if (!accumulates) {
        const Tensor order = numbered(positions.shape(), grad.device());
        const Tensor winners =
            scatter_(empty(grad.shape(), {int64, grad.device()}), dim, positions, order);
        terms = where(eq(gather(winners, dim, positions), order), terms, 0);
      }
      total.with_view(covered("scatter", "src", total, positions, -1)) += terms;
    });
    if (inputs.wanted(0)) inputs.add(0, accumulates ? grad : scatter(grad, dim, positions, 0));
  };
}

Tensor scatter_into(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                    const Value& src, bool accumulate) {
  if (is_packed(input) || (src.tensor() != nullptr && is_packed(*src.tensor()))) {
    const Tensor target = unpacked(input, float32);
    const OptionalTensor plain =
        src.tensor() != nullptr ? OptionalTensor(src.tensor()->to(target.dtype())) : std::nullopt;
    scatter_into(op, target, dim, index, plain ? Value(*plain) : src, accumulate);
    return target.is(input) ? input : input.copy_(target);
  }
  require_writable(op, input);
  const int axis = resolve_dim(op, input.shape(), dim);
  common_device(op, {input, src});
  if (index.numel() == 0) return input;
  Recorder recorder(op, {input, src}, &input);
  Tensor positions = apart_from(input, index);
  const Indexed target = along(op, input, dim, positions);
  if (src.tensor() != nullptr && src.tensor()->dtype() != input.dtype()) {
    fail<TypeError>(op, "src must be {} like the input, not {}", name(input.dtype()),
                    name(src.tensor()->dtype()));
  }
  const Constant number(op, src.scalar(), input.dtype());
  const Tensor values = src.tensor() != nullptr ? apart_from(input, *src.tensor()) : input;
  const Operand source = src.tensor() != nullptr
                             ? Operand(values, covered(op, "src", values, index, -1))
                             : number.like(positions.view());
  input.storage()->will_write();
  if (accumulate && is_half_float(input.dtype()) && positions.shape()[axis] > 1) {
    add_in_float32(target, source, axis);
  } else {
    primitives::scatter(target, source, accumulate);
  }
  if (recorder) recorder.finish(input, scatter_rule(recorder.save(positions), dim, accumulate));
  return input;
}

}  // namespace

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  const int axis = resolve_existing_dim("index_select", input.shape(), dim);
  if (index.ndim() > 1)
    fail("index_select", "the index must be a vector, not of shape {}", text(index.shape()));
  return take("index_select", input, axis, at_least_1d(index), input.layout(), std::nullopt);
}

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx) {
  if (weight.ndim() != 2)
    fail("embedding", "the weight must be a matrix, not of shape {}", text(weight.shape()));
  if (padding_idx) padding_idx = resolve_index("embedding", weight.shape(), 0, *padding_idx);
  return take("embedding", weight, 0, input, input.layout(), padding_idx);
}

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return gather(x, dim, index); });
  Tensor positions = index;
  const Indexed source = along("gather", input, dim, positions);
  Tensor output = new_like("gather", input, index.shape().sizes());
  primitives::gather(at_least_1d(output), source);
  if (Recorder recorder("gather", {input}); recorder) {
    recorder.finish(output,
                    [dim, places = recorder.save(positions)](const Tensor& grad, Inputs& inputs) {
                      inputs.add_to_part(0, [&](const Tensor& total) {
                        scatter_add_(total, dim, places, grad.to(total.dtype()));
                      });
                    });
  }
  return output;
}

Tensor scatter_(const Tensor& input, int64_t dim, const Tensor& index, const Value& src) {
  return scatter_into("scatter", input, dim, index, src, false);
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Value& src) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) {
      return src.tensor() != nullptr ? scatter_(x, dim, index, src.tensor()->to(float32))
                                     : scatter_(x, dim, index, src);
    });
  return scatter_(input.clone(), dim, index, src);
}

Tensor scatter_add_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
  return scatter_into("scatter_add", input, dim, index, src, true);
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
  if (is_packed(input))
    return via_floats(
        input, [&](const Tensor& x) { return scatter_add_(x, dim, index, src.to(float32)); });
  return scatter_add_(input.clone(), dim, index, src);
}

}  // namespace tilewise
