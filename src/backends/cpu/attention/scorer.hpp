#pragma once

// Attention goes a block of keys at a time, with a running softmax (Dao et al., "FlashAttention",
// 2022). This is what its forward and backward passes share.

#include "backends/cpu/attention/kernels.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/matmul/panels.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/scratch.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {

inline constexpr int64_t block_keys = 256;
/// Not a power of two, so that a column of scores spreads over the cache's sets.
inline constexpr int64_t score_stride = block_keys + 16;

inline std::byte* bytes(float* floats) { return reinterpret_cast<std::byte*>(floats); }

/// Points each of `buffers` at so many aligned floats of this thread's scratch space.
template <class Owner>
void carve(std::initializer_list<std::pair<float**, int64_t>> buffers) {
  int64_t total = 0;
  for (const auto& [buffer, count] : buffers) total += round_up(count, 16);
  auto* next = reinterpret_cast<float*>(scratch<Owner>(total * 4));
  for (const auto& [buffer, count] : buffers)
    *buffer = std::exchange(next, next + round_up(count, 16));
}

/// The tensors of a call, which any thread may then read.
struct AttentionOperands {
  explicit AttentionOperands(const fused::Attention& call)
      : call(call),
        output(call.output),
        query(call.query),
        key(call.key),
        value(call.value),
        mask(call.mask),
        stats(call.stats ? static_cast<float*>(call.stats->data()) : nullptr),
        queries(call.query.shape()[-2]),
        keys(call.key.shape()[-2]),
        depth(call.query.shape()[-1]),
        width(call.value.shape()[-1]),
        heads(call.output.numel() / queries / width) {}

  bool is_supported() const { return is_narrow_float(query.dtype) && depth > 0; }
  /// The bytes of a copy that would take as long as the forward pass.
  int64_t work() const {
    return static_cast<int64_t>(std::min(
        static_cast<double>(heads * queries * (depth + width)) * static_cast<double>(keys + 32),
        1e15));
  }

  const fused::Attention& call;
  Operand output;
  Operand query;
  Operand key;
  Operand value;
  std::optional<Operand> mask;
  float* stats;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  int64_t heads;
};

/// The scores of a panel of queries for a block of keys, on one thread.
class Scorer {
 public:
  Scorer(const AttentionOperands& all, Multiplier& multiplier, int64_t panel_rows)
      : all_(all), multiplier_(multiplier) {
    carve<Scorer>({{&keys_, all.depth * block_keys},
                   {&scores_, panel_rows * score_stride},
                   {&mask_, panel_rows * score_stride},
                   {&kept_, block_keys}});
  }

  /// Returns how many keys the block has.
  int64_t start_block(int64_t head, int64_t key, int64_t end) {
    head_ = head;
    key_ = key;
    block_ = std::min(block_keys, end - key);
    strips_ = multiplier_.strips_of(
        Matrix(all_.key, head).block(key, block_, 0, all_.depth).transposed(), bytes(keys_));
    return block_;
  }

  /// Scores `rows` queries from `first`. Returns how many of the block's keys any of them sees.
  int64_t score(Rows queries, int64_t first, int64_t rows) {
    first_ = first;
    seen_ = all_.call.causal ? std::min(block_, first + rows - key_) : block_;
    if (seen_ <= 0) return 0;
    multiplier_.multiply(scores(), queries, strips_, rows, all_.depth, seen_, false);
    if (all_.mask) {
      // A mask that is the same for all queries is read once.
      mask_stride_ =
          lowest_stride(all_.mask->view.axes[all_.mask->view.rank() - 2]) == 0 ? 0 : score_stride;
      multiplier_.copier().to_rows(
          {bytes(mask_), score_stride * 4}, float32,
          Matrix(*all_.mask, head_).block(first, mask_stride_ == 0 ? 1 : rows, key_, seen_));
    }
    return seen_;
  }

  Rows scores() const { return {bytes(scores_), score_stride * 4}; }

  /// Valid until the next call.
  ScoreRow row(int64_t i) const {
    const fused::Attention& call = all_.call;
    const int64_t visible =
        call.causal ? std::clamp<int64_t>(first_ + i + 1 - key_, 0, seen_) : seen_;
    const bool drops = call.dropout.rate > 0;
    if (drops)
      write_series(bytes(kept_), float32, call.dropout,
                   call.dropout_index(head_, first_ + i) + key_, round_up(visible, 128));
    return {.scores = scores_ + i * score_stride,
            .mask = all_.mask ? mask_ + i * mask_stride_ : nullptr,
            .mask_was_bool = all_.mask && all_.mask->dtype == bool_,
            .kept = drops ? kept_ : nullptr,
            .visible = visible,
            .count = seen_,
            .scale = static_cast<float>(call.scale)};
  }

 private:
  const AttentionOperands& all_;
  Multiplier& multiplier_;
  float* keys_;
  float* scores_;
  float* mask_;
  float* kept_;
  Strips strips_{};
  int64_t mask_stride_ = 0;
  int64_t head_ = 0;
  int64_t key_ = 0;
  int64_t block_ = 0;
  int64_t first_ = 0;
  int64_t seen_ = 0;
};

}  // namespace tilewise::cpu
