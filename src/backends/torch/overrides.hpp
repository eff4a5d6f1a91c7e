#pragma once

#include <tilewise/fused_ops.hpp>

namespace tilewise::aten {

using primitives::Continuation;
using primitives::Operand;

/// Some of ATen's kernels add floats one after another. They get no more terms than this.
inline constexpr int64_t longest_plain_sum = 4096;

OptionalTensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);
OptionalTensor permute(const Tensor& input, const Ints& dims);
std::optional<Tensors> chunk(const Tensor& input, int64_t chunks, int64_t dim);
OptionalTensor cat(const Tensors& tensors, int64_t dim);

bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs);
bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const primitives::Reduction& reduction);
bool scan(const Operand& dst, const Operand& src, int dim);
bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm);

// These keep a continuation even when they leave the op itself to `cpu`, whose functions would give
// other bits than the eager run on this backend.

bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue);
bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred,
                const Continuation& then);
bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                const Continuation& then);

}  // namespace tilewise::aten
