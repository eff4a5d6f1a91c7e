#include "core/check.hpp"

#include <fmt/ranges.h>

namespace tilewise {
namespace {

int wrap_dim(std::string_view op, const Shape& shape, int64_t dim, int places) {
  if (dim < -places || dim >= places) {
    fail<IndexError>(op, "dim {} is out of range for shape {}: it must be from {} to {}", dim,
                     text(shape), -places, places - 1);
  }
  return static_cast<int>(dim < 0 ? dim + places : dim);
}

}  // namespace

std::string text(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

int64_t checked_add(std::string_view op, int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(op, "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_mul(std::string_view op, int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail(op, "the size {} * {} overflows 64 bits", a, b);
  return product;
}

int64_t checked_volume(std::string_view op, const Ints& sizes) {
  if (sizes.size() > max_rank) fail(op, "rank {} is above the limit of {}", sizes.size(), max_rank);
  // Zeros are left out of the product so that an empty tensor's strides fit as well.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0) fail(op, "shape {} has a negative size", text(sizes));
    empty |= size == 0;
    if (size > 0 && __builtin_mul_overflow(product, size, &product)) {
      fail(op, "the element count of shape {} overflows 64 bits", text(sizes));
    }
  }
  return empty ? 0 : product;
}

int resolve_dim(std::string_view op, const Shape& shape, int64_t dim) {
  return wrap_dim(op, shape, dim, std::max(shape.rank(), 1));
}

int resolve_existing_dim(std::string_view op, const Shape& shape, int64_t dim) {
  if (shape.rank() == 0) fail<IndexError>(op, "a tensor of rank 0 has no dim {}", dim);
  return wrap_dim(op, shape, dim, shape.rank());
}

int resolve_new_dim(std::string_view op, const Shape& shape, int64_t dim) {
  if (shape.rank() == max_rank)
    fail(op, "rank {} is above the limit of {}", max_rank + 1, max_rank);
  return wrap_dim(op, shape, dim, shape.rank() + 1);
}

Ints resolve_dims(std::string_view op, const Shape& shape, const Ints& dims) {
  Ints resolved;
  DimSet seen;
  for (const int64_t given : dims) {
    const int dim = resolve_dim(op, shape, given);
    if (seen[dim]) fail(op, "dims {} name dim {} of shape {} twice", text(dims), dim, text(shape));
    seen[dim] = true;
    resolved.push_back(dim);
  }
  return resolved;
}

int64_t resolve_index(std::string_view op, const Shape& shape, int dim, int64_t index) {
  const int64_t size = shape[dim];
  if (index < -size || index >= size) {
    fail<IndexError>(op, "index {} is out of range for dim {} of shape {}", index, dim,
                     text(shape));
  }
  return index < 0 ? index + size : index;
}

Ints resolve_sizes(std::string_view op, const Ints& sizes, int64_t volume) {
  if (std::ranges::count(sizes, -1) > 1) fail(op, "shape {} has more than one -1", text(sizes));
  Ints resolved = sizes;
  int64_t* const unknown = std::ranges::find(resolved, -1);
  const bool has_unknown = unknown != resolved.end();
  if (has_unknown) *unknown = 1;
  const int64_t known = checked_volume(op, resolved);
  if (has_unknown && known == 0 && volume == 0) {
    fail(op, "the -1 in shape {} could be any size, as there are no elements", text(sizes));
  }
  if (has_unknown ? known == 0 || volume % known != 0 : known != volume) {
    fail(op, "shape {} cannot hold exactly {} elements", text(sizes), volume);
  }
  if (has_unknown) *unknown = volume / known;
  return resolved;
}

template <class Error>
Ints broadcast_sizes(std::string_view op, const Ints& a, const Ints& b, std::string_view what) {
  Ints sizes = a.size() < b.size() ? b : a;
  const Ints& shorter = a.size() < b.size() ? a : b;
  for (std::size_t dim = 0; dim < shorter.size(); ++dim) {
    int64_t& size = sizes[sizes.size() - shorter.size() + dim];
    if (size == 1) size = shorter[dim];
    if (shorter[dim] != size && shorter[dim] != 1) {
      fail<Error>(op, "{} {} and {} do not broadcast together", what, text(a), text(b));
    }
  }
  return sizes;
}

template Ints broadcast_sizes<ValueError>(std::string_view, const Ints&, const Ints&,
                                          std::string_view);
template Ints broadcast_sizes<IndexError>(std::string_view, const Ints&, const Ints&,
                                          std::string_view);

void require_probability(std::string_view op, double dropout) {
  if (!(dropout >= 0 && dropout <= 1))
    fail(op, "the dropout probability must be from 0 to 1, not {}", dropout);
}

void require_float(std::string_view op, DType dtype) {
  if (!is_floating_point(dtype)) {
    fail<TypeError>(op, "the dtype must be a floating-point one, not {}", name(dtype));
  }
}

DimSet dim_set(const Ints& resolved_dims) {
  DimSet set;
  for (const int64_t dim : resolved_dims) set[dim] = true;
  return set;
}

}  // namespace tilewise
