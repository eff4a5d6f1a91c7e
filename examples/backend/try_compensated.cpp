// Loads the plug-in whose path is its argument, and fails unless each result is as expected.

#include <tilewise/tilewise.hpp>

#include <iostream>

using namespace tilewise;

namespace {

bool shows(std::string_view what, const Tensor& found, const std::vector<double>& expected) {
  std::cout << what << ": " << found << '\n';
  return found.to_vector<double>() == expected;
}

bool keeps_small_terms() {
  // In float64, 2^60 + 1 is 2^60.
  const double large = 0x1p60;
  const Tensor terms =
      stack({full({}, large, float64), ones({}, float64), full({}, -large, float64)});
  const Tensor weights = ones({3}, float64).requires_grad_();
  bool right = shows("cpu", cumsum(terms, 0), {large, large, 0});

  const BackendScope scope("compensated");
  right &= shows("compensated", cumsum(terms, 0), {large, large, 1});
  right &= shows("in tiles", dot(terms.to(Layout::tile()), weights), {1});
  right &= shows("float32, which it declines", cumsum(terms.to(float32), 0), {large, large, 0});

  cumsum(weights, 0).backward(terms);
  right &= shows("a gradient", *weights.grad(), {1, -large, -large});

  const FusionScope fusion;
  right &= shows("fused", dot(terms, weights.detach()) * 2 + 1, {3});
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw ValueError("usage: try_compensated PATH/libcompensated.so");
  load_backend(argv[1]);
  return keeps_small_terms() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
