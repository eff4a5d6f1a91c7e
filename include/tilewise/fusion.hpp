#pragma once

namespace tilewise {

/// While one lives, this thread's elementwise ops, norms and matrix products are put off, and run
/// in one pass with the elementwise ops that follow. The results are those of the eager run, bit
/// for bit, and can be read at any time. When the last scope ends, all chains have run.
class FusionScope {
 public:
  FusionScope();
  FusionScope(const FusionScope&) = delete;
  FusionScope& operator=(const FusionScope&) = delete;
  ~FusionScope();
};

}  // namespace tilewise
