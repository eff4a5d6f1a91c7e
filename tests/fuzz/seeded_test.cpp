// A short run of each target, the same every time, that needs no libFuzzer.

#include "targets.hpp"

#include <gtest/gtest.h>

#include <random>

namespace tilewise::fuzz {
namespace {

void run_mutated_seeds(const Target& target, int runs) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  const std::vector<Bytes> seeds = target.seeds();
  int checked = 0;
  for (int run = 0; run < runs; ++run) {
    Bytes input = seeds[run % seeds.size()];
    // Headers come first, and small steps keep their numbers likely.
    for (int changes = run < std::ssize(seeds) ? 0 : 1 + run % 3; changes > 0; --changes) {
      std::uint8_t& byte = input[random() % std::min<std::size_t>(input.size(), 400)];
      byte += random() % 2 == 0 ? random() : random() % 5 - 2;
    }
    if (run % 50 == 49) input.resize(random() % input.size());
    ASSERT_NO_THROW(checked += target.run(input) ? 1 : 0) << "in run " << run;
  }
  EXPECT_GT(checked, runs / 10);
}

TEST(Fuzz, Safetensors) { run_mutated_seeds(safetensors, 1000); }
TEST(Fuzz, Tensorbin) { run_mutated_seeds(tensorbin, 1000); }
TEST(Fuzz, Programs) { run_mutated_seeds(programs, 150); }

}  // namespace
}  // namespace tilewise::fuzz
