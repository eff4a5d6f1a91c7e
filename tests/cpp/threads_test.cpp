// Many threads that call the library at once. `make tsan` looks for races in these.

#include <tilewise/tilewise.hpp>

#include <gtest/gtest.h>

#include <barrier>
#include <future>

namespace tilewise {
namespace {

constexpr int callers = 4;

/// Starts `job(caller)` on each thread at the same time, and rethrows what one throws.
void at_once(const std::function<void(int)>& job) {
  std::barrier start(callers);
  std::vector<std::future<void>> results;
  results.reserve(callers);
  for (int caller = 0; caller < callers; ++caller) {
    results.push_back(std::async(std::launch::async, [&, caller] {
      start.arrive_and_wait();
      job(caller);
    }));
  }
  for (std::future<void>& result : results) result.get();
}

bool same(const Tensor& a, const Tensor& b) { return all(a == b).item().as<bool>(); }

class Threads : public testing::Test {
 protected:
  void SetUp() override { set_num_threads(3); }
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

TEST_F(Threads, OpsThatAreSharedAmongWorkersKeepTheirBits) {
  const Tensor x = randn({450, 500}, Layout::tile());
  const Tensor thin = narrow(x, 1, 0, 16);
  const std::function<Tensor()> jobs[]{
      [&] { return t(x).to(bfloat16); },
      [&] { return x.to(bfloat8_b); },
      [&] { return reshape(x, {500, 450}); },
      [&] { return exp(x) + x[0]; },
      [&] { return var(x, 0) + sum(x); },
      [&] { return cumsum(x, 0); },
      [&] { return softmax(x, 0); },
      [&] { return layer_norm(x, {500}); },
      [&] { return group_norm(unsqueeze(x, 0), 10); },
      [&] { return index_select(x, 0, argmax(x, 0)); },
      [&] { return matmul(t(x), narrow(x, 1, 0, 40)); },
      [&] { return scaled_dot_product_attention(thin, thin, thin); }};
  for (const auto& job : jobs) {
    const Tensor expected = job();
    at_once([&](int) { EXPECT_TRUE(same(job(), expected)) << "job " << &job - jobs; });
  }
}

TEST_F(Threads, WorkThatIsPutOffIsReadAndJoinedByAnyThread) {
  const Tensor x = randn({60, 70});
  const auto chain = [&] { return tanh(layer_norm(x * 2 + 1, {70})); };
  const Tensor expected = chain() * x;
  for (int round = 0; round < 20; ++round) {
    const FusionScope fusion;
    const Tensor waiting = chain();
    at_once([&](int caller) {
      std::optional<FusionScope> own;
      if (caller > 0) own.emplace();
      const Tensor result = waiting * x;
      if (caller == 1) Storage::hold(x.storage(), Storage::Hold::lent);
      EXPECT_TRUE(same(result, expected));
    });
  }
}

TEST_F(Threads, GradientsOfASharedLeafAddUp) {
  for (int round = 0; round < 20; ++round) {
    const Tensor leaf = ones({40, 50}, Layout::tile());
    // A view that is older than the leaf gets its history when it is first used.
    const Tensor view = t(leaf);
    leaf.requires_grad_();
    at_once([&](int caller) {
      std::optional<FusionScope> fusion;
      if (caller % 2 == 0) fusion.emplace();
      sum(t(view * view) + leaf).backward();
    });
    ASSERT_TRUE(same(*leaf.grad(), full({40, 50}, 3 * callers)));
  }
}

TEST_F(Threads, ASharedGraphIsWalkedAndFreedByAnyThread) {
  const Tensor leaf = ones({8}).requires_grad_();
  for (int round = 0; round < 20; ++round) {
    OptionalTensors ends(callers, leaf * leaf * 2);
    for (OptionalTensor& end : ends) end = sum(*end);
    at_once([&](int caller) {
      const Tensor end = *std::exchange(ends[caller], std::nullopt);
      EXPECT_TRUE(same(*grad({end}, {leaf}, {}, true)[0], full({8}, 4)));
    });
  }
}

TEST_F(Threads, NoBufferIsGivenOutTwice) {
  at_once([](int caller) {
    for (int round = 0; round < 100; ++round) {
      const Tensor own = full({int64_t{10'000} << round % 4}, caller, uint8);
      if (round % 25 == caller) empty_cache();
      ASSERT_EQ(amin(own).item().as<int>(), caller);
      ASSERT_EQ(amax(own).item().as<int>(), caller);
    }
  });
}

TEST_F(Threads, NoRandomNumberIsDrawnTwice) {
  std::vector<double> drawn(callers * 50);
  at_once([&](int caller) {
    for (int i = 0; i < 50; ++i) drawn[caller * 50 + i] = rand({}, float64).item().as<double>();
  });
  std::ranges::sort(drawn);
  EXPECT_EQ(std::ranges::adjacent_find(drawn), drawn.end());
}

}  // namespace
}  // namespace tilewise
