#pragma once

// Errors, and the one place where dims and sizes from callers are resolved.

#include <tilewise/device.hpp>
#include <tilewise/dtype.hpp>
#include <tilewise/error.hpp>
#include <tilewise/layout.hpp>
#include <tilewise/scalar.hpp>
#include <tilewise/shape.hpp>

#include <fmt/format.h>

#include <bitset>
#include <sstream>
#include <string_view>

namespace tilewise {

/// Anything with an `operator<<`, as text for a message.
template <class T>
std::string text(const T& value) {
  std::ostringstream out;
  out << value;
  return std::move(out).str();
}
std::string text(const Ints& values);

/// Throws an `Error` whose message is "op: ...".
template <class Error = ValueError, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op,
                                                 fmt::format_string<Args...> rule, Args&&... args) {
  throw Error(fmt::format("{}: {}", op, fmt::format(rule, std::forward<Args>(args)...)));
}

int64_t checked_add(std::string_view op, int64_t a, int64_t b);
int64_t checked_mul(std::string_view op, int64_t a, int64_t b);

/// The volume of `sizes`, if they are a valid shape.
int64_t checked_volume(std::string_view op, const Ints& sizes);

/// A dim of `shape`, made non-negative. As in PyTorch, a tensor of rank 0 takes dims 0 and -1.
int resolve_dim(std::string_view op, const Shape& shape, int64_t dim);
/// `resolve_dim` for ops that need the dim to exist, so that rank 0 is an error.
int resolve_existing_dim(std::string_view op, const Shape& shape, int64_t dim);
/// A place for a new dim, from 0 to the rank.
int resolve_new_dim(std::string_view op, const Shape& shape, int64_t dim);
/// Several dims, none of them twice.
Ints resolve_dims(std::string_view op, const Shape& shape, const Ints& dims);
/// An index into `dim`, made non-negative.
int64_t resolve_index(std::string_view op, const Shape& shape, int dim, int64_t index);
/// `sizes` with its -1, if any, replaced so that the volume is `volume`.
Ints resolve_sizes(std::string_view op, const Ints& sizes, int64_t volume);

/// The sizes that both broadcast to, by NumPy's rule.
template <class Error = ValueError>
Ints broadcast_sizes(std::string_view op, const Ints& a, const Ints& b,
                     std::string_view what = "shapes");

void require_float(std::string_view op, DType dtype);
void require_probability(std::string_view op, double dropout);

using DimSet = std::bitset<max_rank + 1>;
DimSet dim_set(const Ints& resolved_dims);

}  // namespace tilewise
