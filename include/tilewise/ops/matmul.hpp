#pragma once

// Matrix products. Operands have one dtype, and floats are accumulated in float32 or wider.

#include <tilewise/value.hpp>

#include <string_view>

namespace tilewise {

/// The product of the last two dims, with the others broadcast. A vector counts as one row on the
/// left or one column on the right.
/// @python method
Tensor matmul(const Tensor& input, const Tensor& other);

/// `matmul` of two matrices.
/// @python method
Tensor mm(const Tensor& input, const Tensor& mat2);

/// `matmul` of two equally long batches of matrices.
/// @python method
Tensor bmm(const Tensor& input, const Tensor& mat2);

/// The inner product of two vectors.
/// @python method
Tensor dot(const Tensor& input, const Tensor& tensor);

/// `activation(input @ weight.T + bias)` in one pass. `activation` is "relu", "gelu", "gelu_tanh",
/// "silu", "sigmoid" or "tanh".
/// @python function
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = std::nullopt,
              std::optional<std::string_view> activation = std::nullopt);

}  // namespace tilewise
