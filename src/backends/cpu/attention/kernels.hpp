#pragma once

// What attention does between its products, for one query and one block of keys. The arrays are
// aligned, and have room for whole vectors.

#include <cstdint>

namespace tilewise::cpu {

struct ScoreRow {
  /// They become the weights, after dropout.
  float* scores;
  /// Or null. It is added, or if it was bool, is 0 where a key is hidden.
  const float* mask;
  bool mask_was_bool;
  /// Or null. It is 0 where a weight is dropped, else 1.
  const float* kept;
  /// Only `visible` of the `count` keys take part.
  std::int64_t visible;
  std::int64_t count;
  float scale;
};

/// The softmax so far. The weights are relative to the new `largest`, and the rest is rescaled.
struct RunningSoftmax {
  float* largest;
  float* total;
  float* sums;
  std::int64_t width;
};

/// The softmax of the forward pass, and the gradient of its weights.
struct SoftmaxSlopes {
  float largest;
  float total;
  /// The inner product of the query's result and its gradient.
  float pull;
  float dropout_gain;
  /// They come as those of the weights, and become those of the unscaled scores.
  float* slopes;
};

struct AttentionKernels {
  void (*weigh)(const ScoreRow& row, const RunningSoftmax& softmax);
  void (*differentiate)(const ScoreRow& row, const SoftmaxSlopes& softmax);
  /// Needs neither alignment nor room.
  float (*dot)(const float* a, const float* b, std::int64_t count);
};

AttentionKernels attention_kernels();

}  // namespace tilewise::cpu
