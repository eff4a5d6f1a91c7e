// Data movement through the C++ API, where no interpreter adds to a call.

#include <tilewise/tilewise.hpp>

#include <benchmark/benchmark.h>

namespace {

using namespace tilewise;

template <class Job>
void measure(benchmark::State& state, const Tensor& input, const Job& job) {
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(job());
  state.SetBytesProcessed(state.iterations() * input.numel() * itemsize(input.dtype()) * 2);
}

void dense_permute(benchmark::State& state, const Shape& shape, const Ints& dims,
                   const Options& options) {
  const Tensor input = randn(shape, options);
  measure(state, input, [&] { return permute(input, dims).contiguous(); });
}

void tilize(benchmark::State& state, const Shape& shape, DType dtype) {
  const Tensor input = randn(shape, dtype);
  measure(state, input, [&] { return input.to(Layout::tile()); });
}

void split_views(benchmark::State& state, Layout layout) {
  const Tensor input = randn({1, 256, 2}, layout);
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(split(input, 1, -1));
}

const Options tiled_bfloat16(bfloat16, Layout::tile());

BENCHMARK_CAPTURE(split_views, row_major, Layout::row_major());
BENCHMARK_CAPTURE(split_views, tile, Layout::tile());
BENCHMARK_CAPTURE(dense_permute, tiny, {2, 3, 4, 5, 6}, {4, 2, 0, 1, 3}, float32);
BENCHMARK_CAPTURE(dense_permute, petr, {1, 6, 256, 20, 50}, {1, 3, 4, 0, 2}, float32)
    ->UseRealTime();
BENCHMARK_CAPTURE(dense_permute, heads, {8, 384, 32, 64}, {0, 2, 3, 1}, tiled_bfloat16)
    ->UseRealTime();
BENCHMARK_CAPTURE(dense_permute, large, {7264, 7264}, {1, 0}, float32)->UseRealTime();
BENCHMARK_CAPTURE(tilize, weight, {768, 3072}, bfloat16)->UseRealTime();
BENCHMARK_CAPTURE(tilize, embedding, {50257, 768}, float32)->UseRealTime();

}  // namespace
