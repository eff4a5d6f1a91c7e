// The state from which random series are drawn.

#include <tilewise/borrow.hpp>
#include <tilewise/ops/creation.hpp>

#include "core/check.hpp"
#include "ops/creation/series.hpp"

#include <atomic>
#include <random>

namespace tilewise {
namespace {

using primitives::Series;

struct Generator {
  std::atomic<uint64_t> seed{uint64_t{std::random_device()()} << 32 | std::random_device()()};
  std::atomic<uint64_t> calls{0};
};

Generator& generator() {
  static Generator shared;
  return shared;
}

}  // namespace

Series next_series(Series::Kind kind) {
  return {.kind = kind, .seed = generator().seed, .stream = generator().calls++};
}

Series dropout_series(std::string_view op, double rate) {
  require_probability(op, rate);
  Series series = rate > 0 ? next_series(Series::Kind::dropout) : Series{};
  series.rate = rate;
  return series;
}

void manual_seed(const Scalar& seed) {
  if (seed.is_floating_point()) {
    fail<TypeError>("manual_seed", "the seed must be an integer, not {}", text(seed));
  }
  generator().seed = seed.as<uint64_t>();
  generator().calls = 0;
}

Tensor get_rng_state() {
  return tensor<uint64_t>({generator().seed, generator().calls}, {2}, Device::cpu());
}

void set_rng_state(const Tensor& state) {
  if (state.dtype() != uint64 || state.shape() != Shape{2}) {
    fail("set_rng_state", "a state is uint64 of shape [2], not {} of shape {}", name(state.dtype()),
         text(state.shape()));
  }
  const std::vector<uint64_t> words = state.to_vector<uint64_t>();
  generator().seed = words[0];
  generator().calls = words[1];
}

}  // namespace tilewise
