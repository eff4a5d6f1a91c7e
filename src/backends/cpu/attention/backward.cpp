// The weights are computed again from the forward pass's statistics. The gradients of the keys and
// values are summed transposed, so that the weights and their slopes are used where they lie.

#include "backends/cpu/attention/scorer.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

constexpr int64_t panel_rows = 48;

struct GradientOperands {
  Operand output;
  Operand query;
  Operand key;
  Operand value;
};

/// Takes one head at a time, on one thread.
class Differentiator {
 public:
  Differentiator(const AttentionOperands& all, const GradientOperands& grads)
      : all_(all),
        grads_(grads),
        scorer_(all, multiplier_, panel_rows),
        depth_(round_up(all.depth, vector_lanes())),
        length_(round_up(all.queries, 32) + 16) {
    carve<Differentiator>({{&queries_, all.queries * all.depth},
                           {&turned_queries_, all.depth * length_},
                           {&grads_rows_, all.queries * all.width},
                           {&turned_grads_, all.width * length_},
                           {&outputs_, all.queries * all.width},
                           {&pulls_, all.queries},
                           {&query_sums_, all.queries * depth_},
                           {&keys_, block_keys * multiplier_.padded(all.depth)},
                           {&values_, all.width * block_keys},
                           {&slopes_, panel_rows * score_stride},
                           {&key_sums_, all.depth * score_stride},
                           {&value_sums_, all.width * score_stride}});
  }

  void run(int64_t head) {
    BlockCopier& copier = multiplier_.copier();
    const Matrix query(all_.query, head);
    const Matrix grad(grads_.output, head);
    const Rows queries = multiplier_.rows_of(query, bytes(queries_));
    const Rows grads = multiplier_.rows_of(grad, bytes(grads_rows_));
    const Rows outputs = multiplier_.rows_of({all_.output, head}, bytes(outputs_));
    copier.to_rows({bytes(turned_queries_), length_ * 4}, float32, query.transposed());
    copier.to_rows({bytes(turned_grads_), length_ * 4}, float32, grad.transposed());
    for (int64_t row = 0; row < all_.queries; ++row) {
      pulls_[row] =
          kernels_.dot(reinterpret_cast<const float*>(grads.from(row).data),
                       reinterpret_cast<const float*>(outputs.from(row).data), all_.width);
    }
    for (int64_t key = 0; key < all_.keys; key += block_keys) run_block(head, key, queries, grads);
    copier.from_rows({grads_.query, head}, query_sums(), float32);
  }

 private:
  static Rows by_key(float* values) { return {bytes(values), score_stride * 4}; }
  Rows query_sums() const { return {bytes(query_sums_), depth_ * 4}; }

  void run_block(int64_t head, int64_t key, Rows queries, Rows grads) {
    const int64_t block = scorer_.start_block(head, key, all_.keys);
    const auto block_of = [&](const Operand& operand) {
      const Matrix matrix(operand, head);
      return matrix.block(key, block, 0, matrix.columns.extent);
    };
    const Strips keys = multiplier_.strips_of(block_of(all_.key), bytes(keys_));
    const Strips values = multiplier_.strips_of(block_of(all_.value).transposed(), bytes(values_));
    const auto gain = static_cast<float>(all_.call.dropout_gain());
    // The last queries go first: they see every key that any does, and so start all the sums.
    int64_t started = 0;
    for (int64_t row = (all_.queries - 1) / panel_rows * panel_rows; row >= 0; row -= panel_rows) {
      const int64_t rows = std::min(panel_rows, all_.queries - row);
      const int64_t seen = scorer_.score(queries.from(row), row, rows);
      if (seen == 0) break;
      multiplier_.multiply(by_key(slopes_), grads.from(row), values, rows, all_.width, seen, false);
      for (int64_t i = 0; i < rows; ++i) {
        const float* const stats = all_.stats + 2 * (head * all_.queries + row + i);
        kernels_.differentiate(scorer_.row(i), {stats[0], stats[1], pulls_[row + i], gain,
                                                slopes_ + i * score_stride});
      }
      multiplier_.multiply(query_sums().from(row), by_key(slopes_), keys, rows, seen, all_.depth,
                           key > 0);
      const auto add_turned = [&](float* sums, float* turned, int64_t count, Rows terms) {
        const Strips strips{terms.data, terms.stride, multiplier_.kernels().strip() * 4};
        multiplier_.multiply(by_key(sums), {bytes(turned + row), length_ * 4}, strips, count, rows,
                             seen, started > 0);
      };
      add_turned(key_sums_, turned_queries_, all_.depth, by_key(slopes_));
      add_turned(value_sums_, turned_grads_, all_.width, scorer_.scores());
      started = std::max(started, seen);
    }
    const auto write = [&](const Operand& operand, float* sums) {
      const Matrix turned = block_of(operand).transposed();
      for (int64_t i = 0; started < block && i < turned.rows.extent; ++i)
        std::fill_n(sums + i * score_stride + started, block - started, 0);
      multiplier_.copier().from_rows(turned, by_key(sums), float32);
    };
    write(grads_.key, key_sums_);
    write(grads_.value, value_sums_);
  }

  const AttentionOperands& all_;
  const GradientOperands& grads_;
  Multiplier multiplier_{float32};
  AttentionKernels kernels_ = attention_kernels();
  Scorer scorer_;
  int64_t depth_;
  int64_t length_;
  float* queries_;
  float* turned_queries_;
  float* grads_rows_;
  float* turned_grads_;
  float* outputs_;
  float* pulls_;
  float* query_sums_;
  float* keys_;
  float* values_;
  float* slopes_;
  float* key_sums_;
  float* value_sums_;
};

}  // namespace

bool attention_backward(const fused::Attention& call, const fused::AttentionGradients& grads) {
  const AttentionOperands all(call);
  if (!all.is_supported() || grads.mask) return false;
  const GradientOperands operands{grads.output, grads.query, grads.key, grads.value};
  parallel_for(all.heads, 2 * all.work(), [&](int64_t begin, int64_t end) {
    Differentiator differentiator(all, operands);
    for (int64_t head = begin; head < end; ++head) differentiator.run(head);
  });
  return true;
}

}  // namespace tilewise::cpu
