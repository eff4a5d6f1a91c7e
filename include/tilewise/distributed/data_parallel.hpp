#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

/// Keeps the processes' copies of a model alike, while each trains on its own part of a batch.
class DataParallel {
 public:
  /// Gives all processes the values that `parameters` have on process 0. Gradients travel in
  /// buckets of about `bucket_bytes`: by default an eighth of them, but from 1 to 32 MiB.
  explicit DataParallel(const Tensors& parameters,
                        std::optional<int64_t> bucket_bytes = std::nullopt);

  /// `loss.backward()`, after which each parameter's `grad` is the mean over the processes. A
  /// bucket travels as soon as its gradients are complete, while the pass goes on. What earlier
  /// passes have left in `grad` is part of the mean, and a process with no gradient counts as zero.
  /// Each parameter must have the same layout on all processes.
  void backward(const Tensor& loss) const;

 private:
  Tensors parameters_;
  std::optional<int64_t> bucket_bytes_;
};

}  // namespace tilewise::distributed
