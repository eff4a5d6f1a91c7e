#include <tilewise/runtime.hpp>

#include "backends/cpu/attention/scorer.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

constexpr int64_t panel_rows = 24;
constexpr int64_t most_queries = 40 * panel_rows;

/// Attends with some queries of one head at a time, on one thread.
class Attender {
 public:
  Attender(const AttentionOperands& all, int64_t queries)
      : all_(all),
        scorer_(all, multiplier_, panel_rows),
        width_(round_up(all.width, vector_lanes())) {
    carve<Attender>({{&queries_, queries * all.depth},
                     {&values_, block_keys * multiplier_.padded(all.width)},
                     {&sums_, queries * width_},
                     {&stats_, 2 * queries}});
  }

  void run(int64_t head, int64_t first, int64_t count) {
    const Rows queries = multiplier_.rows_of(
        Matrix(all_.query, head).block(first, count, 0, all_.depth), bytes(queries_));
    float* const stats =
        all_.stats != nullptr ? all_.stats + 2 * (head * all_.queries + first) : stats_;
    for (int64_t row = 0; row < count; ++row)
      stats[2 * row] = -std::numeric_limits<float>::infinity();
    const Rows sums{bytes(sums_), width_ * 4};
    const int64_t keys = all_.call.causal ? std::min(all_.keys, first + count) : all_.keys;
    for (int64_t key = 0; key < keys; key += block_keys) {
      const int64_t block = scorer_.start_block(head, key, keys);
      const Strips values = multiplier_.strips_of(
          Matrix(all_.value, head).block(key, block, 0, all_.width), bytes(values_));
      for (int64_t row = 0; row < count; row += panel_rows) {
        const int64_t rows = std::min(panel_rows, count - row);
        const int64_t seen = scorer_.score(queries.from(row), first + row, rows);
        if (seen == 0) continue;
        for (int64_t i = row; i < row + rows; ++i) {
          kernels_.weigh(scorer_.row(i - row), {stats + 2 * i, stats + 2 * i + 1,
                                                sums_ + i * width_, key > 0 ? width_ : 0});
        }
        multiplier_.multiply(sums.from(row), scorer_.scores(), values, rows, seen, all_.width,
                             key > 0);
      }
    }
    const auto gain = static_cast<float>(all_.call.dropout_gain());
    for (int64_t row = 0; row < count; ++row) {
      const float total = stats[2 * row + 1];
      const float share = total == 0 ? 0 : gain / total;
      for (float& sum : std::span(sums_ + row * width_, width_)) sum *= share;
    }
    multiplier_.copier().from_rows(Matrix(all_.output, head).block(first, count, 0, all_.width),
                                   sums, float32);
  }

 private:
  const AttentionOperands& all_;
  Multiplier multiplier_{float32};
  AttentionKernels kernels_ = attention_kernels();
  Scorer scorer_;
  int64_t width_;
  float* queries_;
  float* values_;
  float* sums_;
  float* stats_;
};

}  // namespace

bool attention(const fused::Attention& call) {
  const AttentionOperands all(call);
  if (!all.is_supported()) return false;
  int64_t blocks = ceil_div(all.queries, most_queries);
  // Later causal blocks have more keys, so threads then need several blocks each to even out.
  if (all.heads % get_num_threads() != 0)
    blocks = std::max(blocks, ceil_div(4 * get_num_threads(), all.heads));
  const int64_t height = round_up(ceil_div(all.queries, blocks), panel_rows);
  blocks = ceil_div(all.queries, height);
  parallel_for(all.heads * blocks, all.work(), [&](int64_t begin, int64_t end) {
    Attender attender(all, height);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % blocks * height;
      attender.run(task / blocks, first, std::min(height, all.queries - first));
    }
  });
  return true;
}

}  // namespace tilewise::cpu
