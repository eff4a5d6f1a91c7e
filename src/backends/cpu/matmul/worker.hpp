#pragma once

#include "backends/cpu/continuation.hpp"
#include "backends/cpu/matmul/product.hpp"

#include <functional>

namespace tilewise::cpu {

inline constexpr int64_t block_columns = 256;

/// What happens to the sums on their way to the output.
struct Finish {
  const std::byte* bias;
  bool bias_by_row;
  const Program& activation;
  Continuation then;
};

/// A block of the output. If it has several matrices, they share `b`.
struct Task {
  int64_t batch;
  int64_t batches;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// Computes the tasks from `begin` to before `end` on this thread.
void run_tasks(const Product& product, const Finish& finish, Method method,
               const std::function<Task(int64_t)>& task_at, int64_t begin, int64_t end);

}  // namespace tilewise::cpu
