#pragma once

#include <tilewise/fused_ops.hpp>

namespace tilewise::cpu {

using primitives::Operand;

bool copy(std::span<const primitives::Transfer> transfers);
bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs);
bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const primitives::Reduction& reduction);
bool scan(const Operand& dst, const Operand& src, int dim);
bool gather(const Operand& dst, const primitives::Indexed& src);
bool scatter(const primitives::Indexed& dst, const Operand& src, bool accumulates);
bool summed_matmul(const Tensor& output, const Tensor& a, const Tensor& b);
bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue);
bool generate(const Operand& dst, const primitives::Series& series, int64_t first);

/// `copy` from block floats.
void unpack(const Operand& dst, const Operand& src);
bool pack(const Tensor& dst, const Operand& src);

/// `generate` on this thread.
void write_series(std::byte* out, DType dtype, const primitives::Series& series, int64_t first,
                  int64_t count);

// Ops that have a default, fused here for float32 and narrower. They decline float64.

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm);
bool softmax_backward(const Tensor& input_grad, const Tensor& grad, const Tensor& output,
                      int64_t dim, bool logarithm);
bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred,
                const primitives::Continuation& then);
bool layer_norm_backward(const fused::NormGradients& grads, const Tensor& input, int64_t count,
                         const OptionalTensor& weight, double eps, bool centred);
bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                const primitives::Continuation& then);
bool group_norm_backward(const fused::NormGradients& grads, const Tensor& input, const Tensor& mean,
                         const Tensor& rstd, const OptionalTensor& weight);
bool attention(const fused::Attention& call);
bool attention_backward(const fused::Attention& call, const fused::AttentionGradients& grads);
bool update(const fused::Update& update);

/// `copy` of one pair.
inline void copy_one(const Operand& dst, const Operand& src) {
  const primitives::Transfer one{.dst = dst, .src = src};
  cpu::copy({&one, 1});
}

}  // namespace tilewise::cpu
