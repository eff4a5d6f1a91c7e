#pragma once

#include <tilewise/fused_ops.hpp>

namespace tilewise::cuda {

using primitives::Operand;

bool copy(std::span<const primitives::Transfer> transfers);
bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs);
bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const primitives::Reduction& reduction);
bool scan(const Operand& dst, const Operand& src, int dim);
bool gather(const Operand& dst, const primitives::Indexed& src);
bool scatter(const primitives::Indexed& dst, const Operand& src, bool accumulates);
bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue);
bool generate(const Operand& dst, const primitives::Series& series, int64_t first);
bool pack(const Tensor& dst, const Operand& src);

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
bool update(const fused::Update& update);

// Parts of those.

/// `copy` of one pair.
void copy_one(const Operand& dst, const Operand& src);
/// `copy` from block floats.
void unpack(const Operand& dst, const Operand& src);
void fill_with_zeros(const Operand& dst);
/// Sends a few bytes as the argument of a kernel. Returns false if there are too many.
bool write_as_argument(Device device, std::byte* dst, std::span<const std::byte> bytes);
/// Adds `a` times `b` to `dst`. All are dense batches of int64.
void multiply_integers(const Operand& dst, const Operand& a, const Operand& b);

}  // namespace tilewise::cuda
