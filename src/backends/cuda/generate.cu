// A thread makes the numbers of one counter, and keeps those that are asked for.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/overrides.hpp"
#include "backends/series.hpp"

namespace tilewise::cuda {
namespace {

using series::Series;

template <class T>
struct Output {
  __device__ void put(int64_t index, T number) const {
    if (index >= first && index < end) data[index - first] = number;
  }

  T* data;
  int64_t first;
  int64_t end;
};

template <class T>
__global__ void write_linear(Output<T> output, series::Linear<T> number) {
  const int64_t index = output.first + wide_thread_number();
  output.put(index, number(index));
}

template <class T, Series::Kind kind>
__global__ void write_random(Output<T> output, Series chosen) {
  constexpr int size = series::group_size<T>;
  const int64_t group = output.first / size + wide_thread_number();
  const auto numbers = series::random_group<T, kind>(chosen, group);
#pragma unroll
  for (int i = 0; i < size; ++i) output.put(group * size + i, numbers[i]);
}

template <class T>
__global__ void write_dropout(Output<T> output, Series chosen, std::int32_t limit) {
  constexpr int lanes = series::dropout_lanes;
  const int64_t counter = output.first / series::dropout_block * lanes + wide_thread_number();
  const auto words = series::philox(chosen.seed, chosen.stream, counter);
#pragma unroll
  for (int i = 0; i < series::dropout_block / lanes; ++i) {
    output.put(counter / lanes * series::dropout_block + i * lanes + counter % lanes,
               series::dropout_number<T>(words, i, limit));
  }
}

template <class T>
void write_series(const Operand& dst, const Series& chosen, int64_t first) {
  const Output<T> output{reinterpret_cast<T*>(dst.base()), first, first + dst.view.volume()};
  const auto grid = [&](int64_t block, int64_t threads) {
    return Grid::covering(dst.device(), (ceil_div(output.end, block) - first / block) * threads);
  };
  if (chosen.kind == Series::Kind::linear) {
    launch(grid(1, 1), write_linear<T>, output, series::Linear<T>(chosen));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (chosen.kind == Series::Kind::dropout) {
      launch(grid(series::dropout_block, series::dropout_lanes), write_dropout<T>, output, chosen,
             series::dropout_limit(chosen));
    } else {
      launch(grid(series::group_size<T>, 1),
             chosen.kind == Series::Kind::uniform ? write_random<T, Series::Kind::uniform>
                                                  : write_random<T, Series::Kind::normal>,
             output, chosen);
    }
  }
}

}  // namespace

bool generate(const Operand& dst, const Series& series, int64_t first) {
  if (dst.dtype == float32) write_series<float>(dst, series, first);
  if (dst.dtype == float64) write_series<double>(dst, series, first);
  if (dst.dtype == int64) write_series<int64_t>(dst, series, first);
  return true;
}

}  // namespace tilewise::cuda
