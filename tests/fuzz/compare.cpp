#include "compare.hpp"

#include "targets.hpp"

#include <fmt/format.h>

#include <cmath>

namespace tilewise::fuzz {
namespace {

template <class T, class Agree>
void require_all(std::string_view what, const Tensor& found, const Tensor& expected,
                 const Agree& agree) {
  const std::vector<T> ours = found.to_vector<T>();
  const std::vector<T> theirs = expected.to_vector<T>();
  const auto [our, their] = std::ranges::mismatch(ours, theirs, agree);
  if (our == ours.end()) return;
  throw Finding(fmt::format("{}: element {} is {}, not {}, in\n{}", what, our - ours.begin(), *our,
                            *their, to_string(found)));
}

}  // namespace

void require_close(std::string_view what, const Tensor& found, const Tensor& expected,
                   Tolerance tolerance) {
  if (found.shape() != expected.shape() || found.dtype() != expected.dtype())
    throw Finding(fmt::format("{}: {}\nis not {}", what, to_string(found), to_string(expected)));
  if (!is_floating_point(found.dtype()))
    return require_all<int64_t>(what, found, expected, std::equal_to());
  if (std::isinf(tolerance.absolute)) return;
  require_all<double>(what, found, expected, [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <=
               tolerance.absolute + tolerance.relative * std::min(std::abs(a), std::abs(b));
  });
}

double magnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.to_vector<double>())
    largest = std::isnan(value) ? INFINITY : std::max(largest, std::abs(value));
  return largest;
}

}  // namespace tilewise::fuzz
