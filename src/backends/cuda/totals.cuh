#pragma once

// What a part of a row folds into.

#include "backends/cuda/lanes.cuh"
#include "backends/reducers.hpp"

namespace tilewise::cuda {

/// The result of one of the shared `Reducer`s.
template <class R>
struct Reduced {
  __device__ static Reduced nothing() { return {R::no_first(), R::no_second(), 0}; }
  __device__ void merge(const Reduced& other) {
    if (other.count == 0) return;
    R::merge(first, second, count, other.first, other.second, other.count);
    count += other.count;
  }

  typename R::First first;
  typename R::Second second;
  double count;
};

struct TwoSums {
  __device__ static TwoSums nothing() { return {0, 0}; }
  __device__ void merge(const TwoSums& other) {
    first += other.first;
    second += other.second;
  }

  double first;
  double second;
};

/// `term(lane)`, summed over the first `count` lanes.
template <class Formula>
__device__ float sum_of(int count, const Formula& term) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < lane_count; ++i) sum += i < count ? term(i) : 0;
  return sum;
}

}  // namespace tilewise::cuda
