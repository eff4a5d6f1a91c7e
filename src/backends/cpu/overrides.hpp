#pragma once

#include <tilewise/primitives.hpp>
#include <tilewise/value.hpp>

namespace tilewise::cpu {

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

// Ops that have a default, fused here for float32 and narrower. They decline float64.

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm);
bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred);
bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps);
bool attention(const Tensor& output, const Tensor& query, const Tensor& key, const Tensor& value,
               const OptionalTensor& mask, bool causal, double scale, double dropout);

/// `copy` of one pair.
inline void copy_one(const Operand& dst, const Operand& src) {
  const primitives::Transfer one{.dst = dst, .src = src};
  cpu::copy({&one, 1});
}

}  // namespace tilewise::cpu
