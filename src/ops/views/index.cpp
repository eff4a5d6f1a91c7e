// Basic indexing, by NumPy's rules.

#include "ops/views/gradients.hpp"

#include <limits>

namespace tilewise {
namespace {

void apply(View& view, int dim, const Slice& slice) {
  const int64_t extent = view.axes[dim].extent;
  const int64_t step = std::max(slice.step, -std::numeric_limits<int64_t>::max());
  if (step == 0) fail("index", "the step of a slice cannot be 0");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = extent + lowest;
  const auto bound = [&](const std::optional<int64_t>& given, int64_t otherwise) {
    if (!given) return otherwise;
    return std::clamp(*given < 0 ? *given + extent : *given, lowest, highest);
  };
  const int64_t start = bound(slice.start, step > 0 ? lowest : highest);
  const int64_t stop = bound(slice.stop, step > 0 ? highest : lowest);
  const int64_t span = step > 0 ? stop - start : start - stop;
  view.slice(dim, start, span > 0 ? (span - 1) / std::abs(step) + 1 : 0, step);
}

template <class Kind>
int64_t count_of(std::span<const Index> indices) {
  return std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Kind>(index); });
}

const Op index_op(
    "index", +[](const Tensor& input, std::span<const Index> indices) {
      View view = input.view();
      int source = 0;
      int dim = 0;
      for (const Index& index : indices) {
        if (const auto* const position = std::get_if<int64_t>(&index)) {
          view.select(dim, resolve_index("index", input.shape(), source++, *position));
        } else if (const auto* const slice = std::get_if<Slice>(&index)) {
          apply(view, dim++, *slice);
          ++source;
        } else if (std::holds_alternative<NewAxis>(index)) {
          view.axes.insert_at(dim++, Axis{});
        } else {
          const auto skipped = static_cast<int>(input.ndim() - count_of<int64_t>(indices) -
                                                count_of<Slice>(indices));
          source += skipped;
          dim += skipped;
        }
      }
      return input.with_view(view);
    });

}  // namespace

Tensor Tensor::operator[](std::span<const Index> indices) const {
  const int64_t dropped = count_of<int64_t>(indices);
  const int64_t used = dropped + count_of<Slice>(indices);
  if (used > ndim()) {
    fail<IndexError>("index", "{} indices are too many for shape {}", used, text(shape()));
  }
  if (count_of<Ellipsis>(indices) > 1) fail<IndexError>("index", "there can be only one ellipsis");
  if (const int64_t rank = ndim() - dropped + count_of<NewAxis>(indices); rank > max_rank) {
    fail<IndexError>("index", "rank {} is above the limit of {}", rank, max_rank);
  }
  return derived("index", *this, index_op(*this, indices), [&] {
    return added_to_part([kept = std::vector(indices.begin(), indices.end())](const Tensor& total) {
      return index_op(total, kept);
    });
  });
}

}  // namespace tilewise
