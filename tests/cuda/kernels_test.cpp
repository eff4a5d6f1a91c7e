// Each CUDA kernel against the reference backend, at sizes that reach each of its paths.

#include <tilewise/tilewise.hpp>

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

namespace tilewise::test {
namespace {

using Job = std::function<Tensors(const Tensors&)>;

/// The same view of the same bytes, on the host and on the GPU.
struct Twin {
  Tensor host;
  Tensor gpu;

  template <class Change>
  Twin viewed(const Change& change) const {
    return {change(host), change(gpu)};
  }
};

class Kernels : public testing::Test {
 protected:
  void SetUp() override { manual_seed(0); }

  int64_t draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[draw(0, std::ssize(choices) - 1)];
  }
  Layout draw_layout() {
    return pick({Layout::row_major(), Layout::row_major(), Layout::tile(), Layout::tile(4, 16),
                 Layout::tile(32, 32, true)});
  }
  DType draw_dtype() { return static_cast<DType>(draw(0, plain_dtype_count - 1)); }
  DType draw_float() { return pick({float32, float32, bfloat16, float16}); }
  Ints draw_order(int64_t rank) {
    Ints order(rank, 0);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    return order;
  }
  Ints draw_sizes(int64_t rank, int64_t most) {
    Ints sizes(rank, 1);
    for (const int64_t dim : draw_order(rank)) {
      sizes[dim] = std::clamp<int64_t>(pick({1, 2, 3, 7, 8, 16, 31, 32, 33, 64, 72, 300}), 1, most);
      most /= sizes[dim];
    }
    return sizes;
  }

  Twin twin(const Tensor& values, Layout layout = Layout::row_major()) const {
    const Scalar padding = is_floating_point(values.dtype()) ? Scalar(NAN) : Scalar(1);
    return {values.to(layout, padding), values.to({layout, gpu_}, padding)};
  }

  /// In any layout, and half the time permuted or cut from a larger tensor.
  Twin draw_view(const Ints& sizes, DType dtype) {
    const auto rank = std::ssize(sizes);
    Ints order = draw_order(rank);
    if (draw(0, 1) == 0) std::ranges::sort(order);
    Ints stored(rank, 0);
    std::vector<Index> cuts;
    const int64_t cut = draw(0, 2 * rank);
    for (int dim = 0; dim < rank; ++dim) {
      const int64_t start = dim == cut ? pick({1, 8, 17}) : 0;
      const int64_t step = dim == cut ? pick({1, 1, 2}) : 1;
      stored[order[dim]] = start + sizes[dim] * step;
      cuts.emplace_back(Slice{start, std::nullopt, step});
    }
    const Tensor values = (randn(stored) * (is_floating_point(dtype) ? 1 : 20)).to(dtype);
    return twin(values, draw_layout()).viewed([&](const Tensor& x) {
      return permute(x, order)[cuts];
    });
  }

  /// With `roundings`, each element may be off by that many, at the size of the largest.
  void expect_as_reference(const std::vector<Twin>& inputs, const Job& job, double roundings = 0) {
    Tensors on_host;
    Tensors on_gpu;
    for (const auto& [host, gpu] : inputs) {
      on_host.push_back(host);
      on_gpu.push_back(gpu);
    }
    const Tensor state = get_rng_state();
    const auto run = [&](std::string_view backend, const Tensors& tensors) {
      const BackendScope scope(backend);
      set_rng_state(state);
      return job(tensors);
    };
    const Tensors expected = run("reference", on_host);
    const Tensors found = run("cuda", on_gpu);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(found[i].device(), gpu_);
      ASSERT_EQ(found[i].shape(), expected[i].shape());
      if (roundings == 0 || !is_floating_point(found[i].dtype())) {
        ASSERT_TRUE(found[i].to_bytes() == expected[i].to_bytes()) << "result " << i << "\n"
                                                                   << found[i] << "\n"
                                                                   << expected[i];
      } else {
        expect_near(found[i], expected[i], roundings);
      }
    }
  }

  static void expect_near(const Tensor& found, const Tensor& expected, double roundings) {
    const std::vector<double> ours = found.to_vector<double>();
    const std::vector<double> right = expected.to_vector<double>();
    double largest = 1;
    for (const double value : right) largest = std::max(largest, std::abs(value));
    const double last_place =
        itemsize(found.dtype()) > 2 ? 0 : (found.dtype() == bfloat16 ? 0x1p-7 : 0x1p-10);
    for (std::size_t i = 0; i < right.size(); ++i) {
      ASSERT_NEAR(ours[i], right[i],
                  largest * roundings * 0x1p-23 + std::abs(right[i]) * last_place)
          << "at " << i << " of " << found;
    }
  }

  /// The result, and the gradients of the other inputs if the first is that of the result.
  static Job with_gradients(const std::function<Tensor(const Tensors&)>& op) {
    return [op](const Tensors& all) {
      Tensors leaves;
      for (const Tensor& input : std::span(all).subspan(1))
        leaves.push_back(input.detach().requires_grad_());
      Tensors results{op(leaves)};
      for (const auto& gradient : grad(results, leaves, {all[0]})) results.push_back(*gradient);
      return results;
    };
  }

  const Device gpu_ = Device::named("cuda");

 private:
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
};

TEST_F(Kernels, CopiesAndCastsOfAnyView) {
  for (int round = 0; round < 200; ++round) {
    const Twin x = draw_view(draw_sizes(draw(0, 5), 6000), draw_dtype());
    const Options target(round % 3 == 0 ? draw_dtype() : x.host.dtype(), draw_layout());
    expect_as_reference({x}, [&](const Tensors& in) { return Tensors{in[0].to(target).clone()}; });
  }
}

TEST_F(Kernels, TransposesWithAndWithoutVectors) {
  for (const DType dtype : {uint8, bfloat16, float32, int64}) {
    for (const Ints& sizes :
         {Ints{2, 144, 272}, {2, 67, 131}, {3, 700, 3}, {3, 2, 600}, {5, 4, 6, 16}}) {
      const Twin x = twin((randn(sizes) * 20).to(dtype));
      expect_as_reference({x}, [](const Tensors& in) {
        return Tensors{transpose(in[0], -1, -2).contiguous(), transpose(in[0], 0, -1).contiguous()};
      });
    }
  }
}

TEST_F(Kernels, MoreDimsThanAWalkHolds) {
  const Ints order = draw_order(14);
  const Twin x = twin(randn(Ints(14, 2)));
  Ints alternate;
  for (int dim = 0; dim < 14; dim += 2) alternate.push_back(dim);
  expect_as_reference({x}, [&](const Tensors& in) {
    Ints reversed(14, 0);
    std::iota(reversed.begin(), reversed.end(), -14);
    std::ranges::reverse(reversed);
    return Tensors{permute(in[0], reversed).contiguous(), in[0] + permute(in[0], order),
                   amax(in[0], alternate)};
  });
}

TEST_F(Kernels, TransfersLargerThanThePinnedBuffers) {
  const Tensor values = arange(5'000'003, int32);
  EXPECT_TRUE(values.to(gpu_).to_bytes() == values.to_bytes());
}

TEST_F(Kernels, ProgramsOnMixedDtypesAndViews) {
  for (int round = 0; round < 80; ++round) {
    const Ints sizes = draw_sizes(draw(0, 4), 1500);
    const DType dtype = pick({float32, float64, bfloat16, float16, int8, int32, int64, uint8});
    const Ints last(sizes.end() - (sizes.empty() ? 0 : 1), sizes.end());
    expect_as_reference(
        {draw_view(sizes, dtype), draw_view(last, pick({dtype, int16})), draw_view(sizes, bool_)},
        [](const Tensors& in) {
          const FusionScope fused;
          return Tensors{where(in[2], in[0] * in[1] - 3, maximum(in[0], in[1])), lt(in[0], in[1]),
                         in[0].clone() *= in[0]};
        });
  }
  expect_as_reference(
      {draw_view({37, 50}, float32)},
      [](const Tensors& in) {
        return Tensors{gelu(in[0]), exp(in[0]), sin(in[0]), atan2(in[0], in[0] + 1),
                       remainder(in[0], 0.75)};
      },
      1);
}

TEST_F(Kernels, ReductionsAndScans) {
  std::vector<Ints> all{{70001}, {3, 20000}, {9000, 3}, {600, 40}, {0, 5}};
  for (int round = 0; round < 40; ++round) all.push_back(draw_sizes(draw(1, 4), 3000));
  for (const Ints& sizes : all) {
    const int64_t dim = draw(0, std::ssize(sizes) - 1);
    const Twin x = draw_view(sizes, pick({float32, float64, bfloat16, int16, int64}));
    expect_as_reference(
        {x},
        [&](const Tensors& in) {
          Tensors results{sum(in[0], dim), sum(in[0]), cumsum(in[0], dim), any(in[0], dim)};
          if (in[0].numel() == 0) return results;
          results.push_back(argmax(in[0]));
          results.push_back(min(in[0], dim).indices);
          if (!is_floating_point(in[0].dtype())) return results;
          results.push_back(logsumexp(in[0], dim));
          results.push_back(var(in[0], dim, 0));
          results.push_back(norm(in[0]));
          return results;
        },
        2);
  }
}

TEST_F(Kernels, SoftmaxAndLayerNormWithGradients) {
  for (const Ints& sizes :
       {Ints{2, 33000}, {700, 9}, {3, 5, 768}, {2, 33, 65}, {40, 1}, {2, 3, 2100}}) {
    for (const DType dtype : {float32, draw_float()}) {
      const Twin g = draw_view(sizes, dtype);
      const Twin x = draw_view(sizes, dtype);
      const int64_t dim = draw(0, std::ssize(sizes) - 1);
      // A result of 16 bits that is one step off is an input of the gradient.
      const double roundings = dtype == float32 ? 16 : 0x1p16;
      expect_as_reference({g, x},
                          with_gradients([&](const Tensors& in) { return softmax(in[0], dim); }),
                          roundings);
      expect_as_reference({g, x},
                          with_gradients([&](const Tensors& in) { return log_softmax(in[0], -1); }),
                          roundings);
      const Ints last{sizes.back()};
      expect_as_reference({g, x, draw_view(last, dtype), draw_view(last, dtype)},
                          with_gradients([&](const Tensors& in) {
                            return layer_norm(in[0], last, in[1], in[2], 0.01);
                          }),
                          16);
      expect_as_reference(
          {g, x},
          with_gradients([&](const Tensors& in) { return rms_norm(in[0], last, {}, 0.01); }), 16);
    }
  }
}

TEST_F(Kernels, GroupNormWithGradients) {
  for (const Ints& sizes :
       {Ints{1, 4, 130, 131}, {2, 12, 7, 9}, {3, 64, 32}, {5, 6}, {2, 20, 33}, {2, 8, 32, 32}}) {
    for (const DType dtype : {float32, draw_float()}) {
      expect_as_reference(
          {draw_view(sizes, dtype), draw_view(sizes, dtype), draw_view({sizes[1]}, dtype),
           draw_view({sizes[1]}, dtype)},
          with_gradients([](const Tensors& in) { return group_norm(in[0], 2, in[1], in[2]); }), 16);
    }
  }
}

TEST_F(Kernels, GatherAndScatterKeepTheOrderOfWrites) {
  for (int round = 0; round < 40; ++round) {
    const Ints sizes = draw_sizes(draw(1, 3), 1500);
    const int64_t dim = draw(0, std::ssize(sizes) - 1);
    const DType dtype = pick({float32, float64, bfloat16, int8, bool_});
    const auto places = [&](const Ints& shape) {
      return twin((rand(shape) * sizes[dim]).to(pick({int32, int64})), draw_layout());
    };
    expect_as_reference(
        {draw_view(sizes, dtype), draw_view(sizes, dtype), places(sizes), places({sizes[dim]})},
        [&](const Tensors& in) {
          std::vector<AnyIndex> slices(dim, Index(Slice{}));
          slices.emplace_back(in[3]);
          return Tensors{gather(in[0], dim, in[2]),
                         index_select(in[0], dim, in[3]),
                         scatter(in[0], dim, in[2], in[1]),
                         scatter_add(in[0], dim, in[2], in[1]),
                         index_put_(in[0].clone(), slices, in[1], round % 2 == 0),
                         nonzero(in[0] > in[1])};
        });
  }
}

TEST_F(Kernels, ProductsOfAnyViews) {
  for (int round = 0; round < 60; ++round) {
    const DType dtype = pick({float32, float64, bfloat16, float16, int32});
    const Ints mkn = draw_sizes(3, 6000);
    const Ints left = pick({Ints{mkn[0], mkn[1]}, {3, mkn[0], mkn[1]}, {2, 1, mkn[0], mkn[1]}});
    const Ints right = pick({Ints{mkn[1], mkn[2]}, {3, mkn[1], mkn[2]}});
    expect_as_reference(
        {draw_view(left, dtype), draw_view(right, dtype), draw_view({mkn[2], mkn[1]}, dtype),
         draw_view({mkn[2]}, dtype)},
        [&](const Tensors& in) {
          const bool activates = round % 2 == 0 && is_floating_point(dtype);
          return Tensors{matmul(in[0], in[1]), activates ? linear(in[0], in[2], in[3], "gelu")
                                                         : linear(in[0], in[2], in[3])};
        },
        8);
  }
}

TEST_F(Kernels, SeriesHaveTheSameBits) {
  expect_as_reference({twin(ones({33, 41}), Layout::tile())}, [](const Tensors& in) {
    return Tensors{
        rand({1001}),       randn({7, 43}, float64), randn({3, 5}, {bfloat16, Layout::tile()}),
        arange(-5, 900, 3), arange(0.5, 9, 0.25),    dropout(in[0], 0.3)};
  });
}

TEST_F(Kernels, BlockFloatsHaveTheSameBytes) {
  for (int round = 0; round < 30; ++round) {
    const Options packed(pick({bfloat8_b, bfloat4_b}),
                         pick({Layout::tile(), Layout::tile(2, 16), Layout::tile(16, 32, true)}));
    expect_as_reference(
        {draw_view(round % 5 == 0 ? Ints{2, 32, 64} : draw_sizes(3, 3000), draw_float())},
        [&](const Tensors& in) {
          const Tensor blocks = in[0].to(packed);
          const Tensor changed = blocks.clone();
          changed[{ellipsis, 0}] = 3.25;
          return Tensors{blocks, changed, transpose(blocks, 0, 2).to(float64),
                         blocks[{ellipsis, Slice{1}}].to(Layout::row_major())};
        });
  }
}

TEST_F(Kernels, OptimizerSteps) {
  for (const DType dtype : {float32, bfloat16}) {
    expect_as_reference(
        {draw_view({37, 41}, dtype), draw_view({37, 41}, dtype)},
        [](const Tensors& in) {
          const Tensor parameter = in[0].clone().requires_grad_();
          optim::AdamW optimizer({parameter}, {.lr = 0.1});
          parameter.set_grad(in[1]);
          for (int step = 0; step < 3; ++step) optimizer.step();
          return Tensors{parameter.detach(), *adam_step(in[0], in[1], in[0], abs(in[1]), abs(in[0]),
                                                        2, 0.1, 0.9, 0.99, 1e-8, 0.1, false)[0]};
        },
        4);
  }
}

}  // namespace
}  // namespace tilewise::test
