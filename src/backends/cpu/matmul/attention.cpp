// Attention a block of keys at a time, with a running softmax (Dao et al., "FlashAttention", 2022).

#include <tilewise/runtime.hpp>

#include "backends/cpu/machine.hpp"
#include "backends/cpu/matmul/panels.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

constexpr int64_t block_keys = 256;
constexpr int64_t panel_rows = 24;
constexpr int64_t most_queries = 32 * panel_rows;

struct Head {
  Matrix output;
  Matrix query;
  Matrix key;
  Matrix value;
  std::optional<Matrix> mask;
};

/// Attends with some queries of one head at a time, on one thread.
class Attender {
 public:
  Attender(int64_t queries, int64_t depth, int64_t width, bool causal, float scale)
      : multiplier_(float32),
        causal_(causal),
        scale_(scale),
        width_(round_up(width, vector_lanes())) {
    const std::array<int64_t, 8> floats{queries * depth,
                                        depth * block_keys,
                                        block_keys * multiplier_.padded(width),
                                        panel_rows * block_keys,
                                        panel_rows * block_keys,
                                        queries * width_,
                                        queries,
                                        queries};
    int64_t total = 0;
    for (const int64_t count : floats) total += round_up(count, 16);
    auto* next = reinterpret_cast<float*>(scratch<Attender>(total * 4));
    for (int i = 0; float** buffer :
                    {&queries_, &keys_, &values_, &scores_, &mask_, &sums_, &largest_, &totals_}) {
      *buffer = std::exchange(next, next + round_up(floats[i++], 16));
    }
  }

  void run(const Head& head, int64_t first, int64_t count) {
    const int64_t depth = head.query.columns.extent;
    const int64_t width = head.value.columns.extent;
    const Rows queries =
        multiplier_.rows_of(head.query.block(first, count, 0, depth), bytes(queries_));
    std::fill_n(largest_, count, -std::numeric_limits<float>::infinity());
    std::fill_n(totals_, count, 0);
    const int64_t keys =
        causal_ ? std::min(head.key.rows.extent, first + count) : head.key.rows.extent;
    for (int64_t key = 0; key < keys; key += block_keys) {
      const int64_t block = std::min(block_keys, keys - key);
      const Strips key_strips =
          multiplier_.strips_of(head.key.block(key, block, 0, depth).transposed(), bytes(keys_));
      const Strips value_strips =
          multiplier_.strips_of(head.value.block(key, block, 0, width), bytes(values_));
      for (int64_t row = 0; row < count; row += panel_rows) {
        const int64_t rows = std::min(panel_rows, count - row);
        const int64_t seen = causal_ ? std::min(block, first + row + rows - key) : block;
        if (seen <= 0) continue;
        const Rows scores{bytes(scores_), block_keys * 4};
        multiplier_.multiply(scores, queries.from(row), key_strips, rows, depth, seen, false);
        weigh(head, first, row, rows, key, seen);
        multiplier_.multiply(sums().from(row), scores, value_strips, rows, seen, width, key > 0);
      }
    }
    for (int64_t row = 0; row < count; ++row) {
      const float share = totals_[row] == 0 ? 0 : 1 / totals_[row];
      for (float& sum : std::span(sums_ + row * width_, width_)) sum *= share;
    }
    multiplier_.copier().from_rows(head.output.block(first, count, 0, width), sums(), float32);
  }

 private:
  static std::byte* bytes(float* floats) { return reinterpret_cast<std::byte*>(floats); }
  Rows sums() const { return {bytes(sums_), width_ * 4}; }

  void weigh(const Head& head, int64_t first, int64_t row, int64_t rows, int64_t key,
             int64_t seen) {
    if (head.mask)
      multiplier_.copier().to_rows({bytes(mask_), block_keys * 4}, float32,
                                   head.mask->block(first + row, rows, key, seen));
    for (int64_t i = 0; i < rows; ++i) {
      weigh_({.scores = scores_ + i * block_keys,
              .mask = head.mask ? mask_ + i * block_keys : nullptr,
              .mask_was_bool = head.mask && head.mask->dtype == bool_,
              .visible = causal_ ? std::clamp<int64_t>(first + row + i + 1 - key, 0, seen) : seen,
              .count = seen,
              .scale = scale_,
              .largest = largest_ + row + i,
              .total = totals_ + row + i,
              .sums = sums_ + (row + i) * width_,
              .width = key > 0 ? width_ : 0});
    }
  }

  Multiplier multiplier_;
  AttentionKernel weigh_ = attention_kernel();
  bool causal_;
  float scale_;
  int64_t width_;
  float* queries_;
  float* keys_;
  float* values_;
  float* scores_;
  float* mask_;
  float* sums_;
  float* largest_;
  float* totals_;
};

}  // namespace

bool attention(const Tensor& output, const Tensor& query, const Tensor& key, const Tensor& value,
               const OptionalTensor& mask, bool causal, double scale, double dropout) {
  if (!is_narrow_float(query.dtype()) || dropout > 0 || query.shape()[-1] == 0) return false;
  const int64_t queries = query.shape()[-2];
  const int64_t heads = output.numel() / queries / output.shape()[-1];
  int64_t blocks = ceil_div(queries, most_queries);
  // Later causal blocks have more keys, so threads then need several blocks each to even out.
  if (heads % get_num_threads() != 0)
    blocks = std::max(blocks, ceil_div(4 * get_num_threads(), heads));
  const int64_t height = round_up(ceil_div(queries, blocks), panel_rows);
  blocks = ceil_div(queries, height);

  const Operand outputs(output);
  const Operand all_queries(query);
  const Operand keys(key);
  const Operand values(value);
  const std::optional<Operand> masks = mask ? std::optional<Operand>(*mask) : std::nullopt;
  const double work = static_cast<double>(query.numel() + output.numel()) *
                      static_cast<double>(key.shape()[-2] + 32);
  parallel_for(heads * blocks, static_cast<int64_t>(std::min(work, 1e15)),
               [&](int64_t begin, int64_t end) {
                 Attender attender(height, query.shape()[-1], value.shape()[-1], causal,
                                   static_cast<float>(scale));
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t head = task / blocks;
                   const int64_t first = task % blocks * height;
                   attender.run({{outputs, head},
                                 {all_queries, head},
                                 {keys, head},
                                 {values, head},
                                 masks ? std::optional(Matrix(*masks, head)) : std::nullopt},
                                first, std::min(height, queries - first));
                 }
               });
  return true;
}

}  // namespace tilewise::cpu
