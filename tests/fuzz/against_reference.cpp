#include "against_reference.hpp"

#include "compare.hpp"
#include "targets.hpp"

#include <cmath>
#include <cstring>

namespace tilewise::fuzz {
namespace {

bool has_blocks(const Tensor& tensor) { return is_block_float(tensor.dtype()); }

/// The same view of a copy of the whole storage.
Tensor twin_of(const Tensor& tensor) {
  auto storage = std::make_shared<Storage>(tensor.storage()->size());
  std::memcpy(storage->data(), tensor.storage()->data(), storage->size());
  storage->packing = tensor.storage()->packing;
  return {std::move(storage), tensor.dtype(), tensor.layout(), tensor.view(), tensor.padding()};
}

/// Both backends share the layout algebra, so only plain rows are a check on it.
Tensor in_plain_rows(const Tensor& tensor) {
  const BackendScope scope("reference");
  return empty(tensor.shape(), tensor.dtype()).copy_(tensor.detach());
}

Tensors copies_of(const Tensors& tensors, Tensor (*copy)(const Tensor&), bool as_leaves = false) {
  Tensors copies;
  for (const Tensor& tensor : tensors)
    copies.push_back(copy(tensor).requires_grad_(as_leaves && tensor.requires_grad()));
  return copies;
}

Tensor storage_of(const Tensor& tensor) {
  const auto& storage = tensor.storage();
  const int64_t count = static_cast<int64_t>(storage->size()) / itemsize(tensor.dtype());
  return borrow(storage->data(), {count}, {1}, tensor.dtype());
}

/// The gap between neighbouring values, as a part of the value or of the largest in its block.
double precision(DType dtype) {
  switch (dtype) {
    case float64:
      return 1e-15;
    case float16:
      return 0x1p-10;
    case bfloat16:
      return 0x1p-7;
    case bfloat8_b:
      return 0x1p-6;
    case bfloat4_b:
      return 0x1p-2;
    default:
      return 0x1p-23;
  }
}

double magnitude_of_all(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) largest = std::max(largest, magnitude(tensor));
  return largest;
}

Tolerance tolerance_of(Error error, const Tensors& inputs, const Tensor& expected) {
  if (error == Error::none) return {};
  const double gap = precision(expected.dtype());
  Tolerance tolerance{.relative = gap + 1e-6, .absolute = 1e-6};
  if (has_blocks(expected)) tolerance.absolute += gap * magnitude(expected);
  if (error == Error::last_bits) return tolerance;
  // Beyond this, float32 sums of squares overflow where the reference's float64 ones do not.
  const double largest = magnitude_of_all(inputs);
  tolerance.absolute += largest < 1e16 ? 1e-4 * std::pow(1 + largest, 2) : INFINITY;
  return tolerance;
}

OptionalTensors gradients_on(std::string_view backend, const Step& step, const Tensors& inputs) {
  const BackendScope scope(backend);
  const Tensor output = step.call(inputs);
  Tensors leaves = inputs;
  std::erase_if(leaves, [](const Tensor& input) { return !input.requires_grad(); });
  return grad({output}, leaves, {weights_for(output)}, false, true);
}

/// A rule may round between its ops, so an error is a part of the largest term, not of the result.
void check_gradients(const Step& step, const Tensors& inputs, const Tensor& output,
                     Tensor (*copy)(const Tensor&)) {
  const OptionalTensors found = gradients_on("cpu", step, copies_of(inputs, twin_of, true));
  const OptionalTensors expected = gradients_on("reference", step, copies_of(inputs, copy, true));
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].has_value() != expected[i].has_value()) throw Finding("a gradient is missing");
    if (!found[i]) continue;
    Tolerance tolerance = tolerance_of(Error::order_of_sums, inputs, *expected[i]);
    const double gap =
        std::max(tolerance.relative, has_blocks(output) ? 0 : precision(output.dtype()));
    tolerance.absolute += 4 * gap * (1 + magnitude(*expected[i]));
    require_close("gradient", *found[i], *expected[i], tolerance);
  }
}

/// The result, or nothing if the call is refused with one of the library's errors.
OptionalTensor attempt(const Step& step, const Tensors& inputs) {
  try {
    return step.call(inputs);
  } catch (const ValueError&) {
    return std::nullopt;
  } catch (const IndexError&) {
    return std::nullopt;
  } catch (const TypeError&) {
    return std::nullopt;
  }
}

}  // namespace

Tensor weights_for(const Tensor& output) {
  const Tensor weights =
      reshape(remainder(arange(output.numel()) * 3, 7) - 3, output.shape().sizes());
  return weights.to({has_blocks(output) ? float32 : output.dtype(), output.layout()});
}

OptionalTensor run_against_reference(const Step& step, const Tensors& inputs) {
  if (inputs.empty()) return step.call(inputs);
  const auto copy =
      step.writes || std::ranges::any_of(inputs, has_blocks) ? twin_of : in_plain_rows;
  const Tensors before = copies_of(inputs, twin_of);
  const Tensors copies = copies_of(inputs, copy);
  OptionalTensor found;
  OptionalTensor expected;
  try {
    found = attempt(step, inputs);
    const BackendScope scope("reference");
    expected = attempt(step, copies);
  } catch (const GradientError&) {
    // A write to a leaf. The copies have no history, so there is nothing to compare.
    if (!step.writes) throw;
  }
  if (found.has_value() != expected.has_value()) throw Finding("only one backend refuses it");
  if (!found || !step.writes) {
    for (std::size_t i = 0; i < inputs.size(); ++i) require_close("input", inputs[i], before[i]);
  }
  if (!found) return found;
  const Tolerance tolerance = tolerance_of(step.error, before, *expected);
  require_close("result", *found, *expected, tolerance);
  if (step.writes && !has_blocks(*found))
    require_close("storage", storage_of(*found), storage_of(*expected), tolerance);
  if (!step.writes && found->requires_grad()) check_gradients(step, inputs, *found, copy);
  return found;
}

}  // namespace tilewise::fuzz
