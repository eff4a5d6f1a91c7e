// Indexing with integer and bool tensors.

#include <tilewise/ops.hpp>

#include "core/dtype_kinds.hpp"
#include "ops/block_floats.hpp"
#include "ops/elementwise.hpp"
#include "ops/indexing/indices.hpp"

namespace tilewise {
namespace {

constexpr std::string_view op = "index";

/// The offset of index `i` of `axis`, as a formula.
Expr offset_on(const Axis& axis, const Expr& i) {
  const Expr position = choose(i < 0, i + axis.extent, i) * axis.step + axis.origin;
  if (axis.is_plain()) return position * axis.stride();
  const auto digit = [&](int shift, int bits) {
    return position.apply(Opcode::shift_right, shift).apply(Opcode::bitwise_and, (1 << bits) - 1);
  };
  return digit(0, axis.bits[0]) * axis.strides[0] +
         digit(axis.bits[0], axis.bits[1]) * axis.strides[1] +
         position.apply(Opcode::shift_right, axis.bits[0] + axis.bits[1]) * axis.strides[2];
}

int dims_taken(const AnyIndex& item) {
  if (const auto* const tensor = std::get_if<Tensor>(&item))
    return tensor->dtype() == bool_ ? tensor->ndim() : 1;
  const auto& basic = std::get<Index>(item);
  return std::holds_alternative<int64_t>(basic) || std::holds_alternative<Slice>(basic) ? 1 : 0;
}

/// A view by the basic indices, and a tensor of indices for some of its dims. As in PyTorch,
/// integers are applied first, and so never keep two tensors apart.
struct Selection {
  Selection(const Tensor& input, const std::vector<AnyIndex>& items) : viewed(input) {
    int64_t taken = 0;
    for (const AnyIndex& item : items) taken += dims_taken(item);
    if (taken > input.ndim())
      fail<IndexError>(op, "{} indices are too many for shape {}", taken, text(input.shape()));
    std::vector<Index> basic;
    int64_t dim = 0;
    for (const AnyIndex& item : items) {
      const auto* const tensor = std::get_if<Tensor>(&item);
      if (tensor == nullptr || (tensor->ndim() == 0 && is_integer(tensor->dtype()))) {
        const Index& index =
            basic.emplace_back(tensor == nullptr ? std::get<Index>(item) : single(*tensor));
        if (std::holds_alternative<Ellipsis>(index)) dim += input.ndim() - taken - 1;
        if (!std::holds_alternative<int64_t>(index)) ++dim;
        continue;
      }
      given.emplace_back(dim,
                         tensor->dtype() == bool_ ? brought(op, *tensor, input.device()) : *tensor);
      // A mask of rank 0 adds a dim, and selects its one index or none.
      basic.insert(basic.end(), std::max(dims_taken(item), 1),
                   dims_taken(item) == 0 ? Index(newaxis) : Slice{});
      dim += std::max(dims_taken(item), 1);
    }
    viewed = input[basic];
    for (auto& [first, tensor] : given) {
      if (tensor.dtype() != bool_) continue;
      if (tensor.ndim() == 0) tensor = unsqueeze(tensor, 0);
      if (!std::equal(tensor.shape().begin(), tensor.shape().end(),
                      viewed.shape().begin() + first)) {
        fail<IndexError>(op, "a mask of shape {} does not match shape {} from dim {} on",
                         text(tensor.shape()), text(viewed.shape()), first);
      }
    }
  }

  static Index single(const Tensor& index) {
    const Scalar value = index.item();
    return value.default_dtype() == uint64 ? std::numeric_limits<int64_t>::max()
                                           : value.as<int64_t>();
  }

  /// The selected elements, in the shape of the result. `index` is set to the tensor they refer to.
  primitives::Indexed elements(OptionalTensor& index) const {
    Ints dims;
    Tensors indices;
    for (const auto& [first, tensor] : given) {
      const Tensors columns =
          tensor.dtype() == bool_
              ? unbind(nonzero_rows(tensor), 1)
              : Tensors{
                    apart_from(viewed, checked_indices(op, tensor, viewed.shape()[first],
                                                       Negatives::from_the_end, viewed.device()))};
      for (int64_t dim = first; const Tensor& column : columns) {
        dims.push_back(dim++);
        indices.push_back(column);
      }
    }
    Ints sizes;
    for (const Tensor& each : indices) {
      sizes = broadcast_sizes<IndexError>(op, sizes, each.shape().sizes());
    }

    View view = viewed.view();
    Axis axis = view.axes[dims[0]];
    index = indices[0];
    if (indices.size() > 1) {
      // Several indices become one offset from the lowest element.
      const auto [lowest, highest] = viewed.numel() > 0 ? reach(view) : Reach{};
      const int64_t span = highest - lowest;
      index = full(sizes, span, {int64, viewed.device()});
      for (std::size_t i = 0; i < dims.size(); ++i) {
        compute_into(*index, {*index, indices[i]}, [&](const Expr& sum, const Expr& position) {
          return sum + offset_on(view.axes[dims[i]], position);
        });
      }
      axis = {.extent = 2 * span + 1, .origin = -span, .strides = {0, 0, 1}};
    }

    // The indices' dims take the place of the indexed ones if those are adjacent, else come first.
    const int64_t place = dims.back() - dims[0] + 1 == std::ssize(dims) ? dims[0] : 0;
    for (std::size_t i = dims.size(); i-- > 0;) view.axes.erase_at(dims[i]);
    View positions = repeated_view(index->view(), sizes);
    for (int64_t dim = place; dim < view.rank(); ++dim) positions.axes.push_back(Axis{});
    for (std::size_t i = 0; i < sizes.size(); ++i)
      view.axes.insert_at(place + i, Axis::plain(sizes[i], 0));
    checked_volume(op, view.extents());
    return {.operand = {viewed, view},
            .axis = axis,
            .index = {*index, repeated_view(positions, view.extents())}};
  }

  Tensor viewed;
  /// Each tensor, and the first dim of `viewed` that it indexes.
  std::vector<std::pair<int64_t, Tensor>> given;
};

std::vector<AnyIndex> saved(Recorder& recorder, std::vector<AnyIndex> indices) {
  for (AnyIndex& item : indices) {
    if (auto* const tensor = std::get_if<Tensor>(&item)) *tensor = recorder.save(*tensor);
  }
  return indices;
}

autodiff::Rule put_rule(std::vector<AnyIndex> indices, bool accumulates) {
  return [indices = std::move(indices), accumulates](const Tensor& grad, Inputs& inputs) {
    if (inputs.wanted(1)) {
      Tensor terms = index(grad, indices);
      if (!accumulates) {
        const Tensor order = numbered(terms.shape(), grad.device());
        const Tensor winners =
            index_put_(empty(grad.shape(), {int64, grad.device()}), indices, order);
        terms = where(eq(index(winners, indices), order), terms, 0);
      }
      inputs.add(1, terms);
    }
    if (inputs.wanted(0)) inputs.add(0, accumulates ? grad : index_put_(grad.clone(), indices, 0));
  };
}

/// For each selected element, its value plus all the terms for its place, rounded once. Only those
/// places of the wide tensor are ever touched.
Tensor sums_in_float32(const Tensor& input, const std::vector<AnyIndex>& indices,
                       const Tensor& terms) {
  const NoGrad no_grad;
  const Tensor sums = empty(input.shape(), {float32, input.device()});
  index_put_(sums, indices, index(input, indices));
  index_put_(sums, indices, terms, true);
  return index(sums, indices).to(input.dtype());
}

}  // namespace

Tensor index(const Tensor& input, const std::vector<AnyIndex>& indices) {
  const Selection selection(input, indices);
  if (selection.given.empty()) return selection.viewed;
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return index(x, indices); });
  OptionalTensor positions;
  const primitives::Indexed source = selection.elements(positions);
  Tensor output = new_like(op, input, source.operand.view.extents());
  primitives::gather(output, source);
  if (Recorder recorder(op, {input}); recorder) {
    recorder.finish(
        output, [places = saved(recorder, indices)](const Tensor& grad, Inputs& inputs) {
          inputs.scatter(0, [&](const Tensor& total) { index_put_(total, places, grad, true); });
        });
  }
  return output;
}

Tensor index_put_(const Tensor& input, const std::vector<AnyIndex>& indices, const Value& values,
                  bool accumulate) {
  const Selection selection(input, indices);
  const Tensor& viewed = selection.viewed;
  require_writable("index_put_", viewed);
  const bool is_number = values.tensor() == nullptr;
  if (is_number) encode(op, values.scalar(), input.dtype());
  if (is_number && !accumulate && selection.given.size() == 1 &&
      selection.given[0].second.dtype() == bool_) {
    auto [first, mask] = selection.given[0];
    while (first + mask.ndim() < viewed.ndim()) mask = unsqueeze(mask, -1);
    masked_fill(viewed, mask, values, viewed);
    return input;
  }
  if (is_number && !accumulate && selection.given.empty()) {
    viewed.fill_(values.scalar());
    return input;
  }
  const Tensor source =
      is_number
          ? full({}, values.scalar(), {is_packed(input) ? float32 : input.dtype(), input.device()})
          : *values.tensor();
  if (selection.given.empty()) {
    accumulate ? viewed += source : viewed.copy_(source);
    return input;
  }
  if (is_packed(input))
    return input.copy_(index_put_(input.to(float32), indices, values, accumulate));
  Recorder recorder("index_put_", {input, source}, &input);
  OptionalTensor positions;
  const primitives::Indexed target = selection.elements(positions);
  const Tensor apart = apart_from(input, source.to({input.dtype(), input.device()}));
  const Operand spread(apart, broadcast_source("index_put_", apart, target.operand.view.extents()));
  const bool widens = accumulate && is_half_float(input.dtype());
  const Tensor sums = widens ? sums_in_float32(input, indices, apart) : apart;
  input.storage()->will_write();
  primitives::scatter(target, widens ? Operand(sums) : spread, accumulate && !widens);
  if (recorder) recorder.finish(input, put_rule(saved(recorder, indices), accumulate));
  return input;
}

}  // namespace tilewise
