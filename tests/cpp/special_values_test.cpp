// Instruction sets differ most in what they make of NaN, infinities and numbers out of range. These
// tests need no Python, so they also run for other processors.

#include "oracle.hpp"

#include <cmath>
#include <functional>

namespace tilewise::test {
namespace {

Tensor special_values() {
  const std::vector<float> values{NAN, INFINITY, -INFINITY, 0.F,  -0.F, 1.F,   -1.F,  0.5F,  -2.5F,
                                  3.F, 100.F,    -200.F,    7e4F, 3e9F, -3e9F, 1e19F, -1e19F};
  return tensor(values, {std::ssize(values)});
}

class SpecialValues : public OnEveryBackend {
 protected:
  static void expect_as_reference(const std::function<Tensor()>& op) {
    const std::vector<double> found = op().to_vector<double>();
    const BackendScope scope("reference");
    const std::vector<double> wanted = op().to_vector<double>();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
      ASSERT_TRUE(std::isfinite(wanted[i])) << found[i] << " is not " << wanted[i] << " at " << i;
      ASSERT_NEAR(found[i], wanted[i], 1e-6 * (1 + std::abs(wanted[i]))) << "at " << i;
    }
  }
};

#define EXPECT_AS_REFERENCE(call)              \
  do {                                         \
    SCOPED_TRACE(#call);                       \
    expect_as_reference([&] { return call; }); \
  } while (false)

TEST_P(SpecialValues, InFunctions) {
  const Tensor x = special_values();
  using Function = Tensor (*)(const Tensor&, const Out&);
  int position = 0;
  for (const Function function : std::initializer_list<Function>{
           sqrt, rsqrt, exp,  exp2, expm1,   log,  log2, log10, log1p, sin,
           cos,  tan,   tanh, erf,  sigmoid, relu, silu, floor, ceil,  trunc}) {
    SCOPED_TRACE(position++);
    EXPECT_AS_REFERENCE(function(x, std::nullopt));
  }
  EXPECT_AS_REFERENCE(round(x));
  EXPECT_AS_REFERENCE(gelu(x));
  EXPECT_AS_REFERENCE(gelu(x, "tanh"));
}

TEST_P(SpecialValues, InPairs) {
  const Tensor x = special_values();
  const Tensor y = unsqueeze(x, 1);
  EXPECT_AS_REFERENCE(pow(x, y));
  EXPECT_AS_REFERENCE(atan2(x, y));
  EXPECT_AS_REFERENCE(maximum(x, y));
  EXPECT_AS_REFERENCE(minimum(x, y));
}

TEST_P(SpecialValues, InCasts) {
  const Tensor x = special_values();
  for (const DType dtype : {bfloat16, float16, int8, uint8, int32, uint32, int64, uint64, bool_}) {
    SCOPED_TRACE(dtype);
    EXPECT_AS_REFERENCE(x.to(dtype));
  }
}

TEST_P(SpecialValues, AlongRows) {
  // Row i has value i in column i, and ones elsewhere.
  const Tensor values = special_values();
  const Tensor places = arange(values.numel());
  const Tensor x = where(eq(places, unsqueeze(places, 1)), values, 1);
  for (const int64_t dim : {0, 1}) {
    SCOPED_TRACE(dim);
    EXPECT_AS_REFERENCE(amax(x, {dim}));
    EXPECT_AS_REFERENCE(amin(x, {dim}));
    EXPECT_AS_REFERENCE(argmax(x, dim));
    EXPECT_AS_REFERENCE(logsumexp(x, {dim}));
    EXPECT_AS_REFERENCE(var(x, {dim}));
    EXPECT_AS_REFERENCE(softmax(x, dim));
    EXPECT_AS_REFERENCE(log_softmax(x, dim));
  }
  EXPECT_AS_REFERENCE(layer_norm(x, {values.numel()}));
}

INSTANTIATE_TEST_SUITE_P(, SpecialValues, testing::ValuesIn(instruction_sets()));

}  // namespace
}  // namespace tilewise::test
