#include <tilewise/fused_ops.hpp>
#include <tilewise/tilewise.hpp>

#include <gtest/gtest.h>

namespace tilewise {
namespace {

/// The passes over memory that `job` takes under fusion: the calls of kernels, which are counted
/// and then declined.
int passes(const std::function<Tensor()>& job) {
  static int count = 0;
  static const bool registered = [] {
    using primitives::Continuation;
    using primitives::Operand;
    Backend backend("passes");
    backend.override_op("map", [](const Operand&, const Program&, std::span<const Operand>) {
      return ++count < 0;
    });
    backend.override_op("matmul", [](const Operand&, const Operand&, const Operand&,
                                     const primitives::Epilogue&) { return ++count < 0; });
    backend.override_op("layer_norm", [](const Tensor&, const Tensor&, int64_t,
                                         const OptionalTensor&, const OptionalTensor&, double, bool,
                                         const Continuation&) { return ++count < 0; });
    backend.override_op("group_norm", [](const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                         const OptionalTensor&, const OptionalTensor&, double,
                                         const Continuation&) { return ++count < 0; });
    register_backend(backend);
    return true;
  }();
  const Tensor eager = job();
  const BackendScope scope(registered ? "passes" : "");
  count = 0;
  OptionalTensor fused;
  {
    const FusionScope fusion;
    fused = job();
  }
  const int taken = count;
  EXPECT_EQ(fused->to_bytes(), eager.to_bytes());
  EXPECT_EQ(count, taken) << "the end of the scope has left work undone";
  return taken;
}

class Fusion : public testing::TestWithParam<Layout> {
 protected:
  Tensor x = randn({2, 8, 40, 70}, GetParam());
  Tensor y = randn({2, 8, 40, 70}, GetParam());
  Tensor row = randn({70}, GetParam());
  Tensor weight = randn({70, 70}, GetParam());
};

TEST_P(Fusion, AChainIsOnePass) {
  EXPECT_EQ(passes([&] { return tanh(relu(x * y + row) * 0.5); }), 1);
  EXPECT_EQ(passes([&] { return where(x > y, exp(x), y); }), 1);
}

TEST_P(Fusion, ViewsDoNotBreakAChain) {
  EXPECT_EQ(passes([&] {
              const Tensors halves = chunk(x * y + row, 2, -1);
              return silu(halves[0]) * halves[1];
            }),
            1);
  EXPECT_EQ(passes([&] { return permute(narrow(x + row, 2, 3, 33), {3, 1, 0, 2})[1] * 2; }), 1);
  EXPECT_EQ(passes([&] { return flatten(x + row, 0, 1) * 2; }), 1);
}

TEST_P(Fusion, NormsAndProductsDoTheWorkThatFollows) {
  EXPECT_EQ(passes([&] { return silu(group_norm(x, 4)); }), 1);
  EXPECT_EQ(passes([&] { return layer_norm(x, {70}) * row + y; }), 1);
  EXPECT_EQ(passes([&] { return y + gelu(linear(x, weight, row)); }), 1);
}

TEST_P(Fusion, AProductThatIsUsedTwiceRunsOnce) {
  EXPECT_EQ(passes([&] {
              const Tensor product = matmul(x, weight);
              return cat({relu(product), tanh(product)});
            }),
            3);
}

TEST_P(Fusion, ChainsAreFusedWhileTheyAreRecorded) {
  x.requires_grad_();
  EXPECT_EQ(passes([&] { return tanh(x * y + row); }), 1);
  EXPECT_EQ(passes([&] { return *grad({x * y * row + 1}, {x}, {y})[0]; }), 1);
}

INSTANTIATE_TEST_SUITE_P(Layouts, Fusion, testing::Values(Layout::row_major(), Layout::tile()));

}  // namespace
}  // namespace tilewise
