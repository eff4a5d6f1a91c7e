#pragma once

#include "backends/cpu/copy/choose_step.hpp"

namespace tilewise::cpu {

/// A prepared copy between two views that fit a cache, to be run at any pair of addresses.
///
/// Most moves go straight from source to destination. The others pass through a buffer in the
/// destination's order: there a cast has one long run to work on, and streaming stores find whole
/// cache lines.
class BlockMove {
 public:
  /// A block may have this many bytes of either dtype.
  static constexpr int64_t largest_block = 128 * 1024;

  BlockMove(const View& dst, DType to, const View& src, DType from, Stores stores = Stores::cached);

  void operator()(std::byte* dst, const std::byte* src) const {
    Lookahead none;
    (*this)(dst, src, none);
  }
  void operator()(std::byte* dst, const std::byte* src, Lookahead& ahead) const {
    if (!drain_.empty()) {
      run_staged(dst, src, ahead);
      return;
    }
    for (const Step& step : gather_) step.kernel(step, dst, src, ahead);
  }

  int64_t footprint() const;

 private:
  void run_staged(std::byte* dst, const std::byte* src, Lookahead& ahead) const;

  std::vector<Step> gather_;
  Converter convert_ = nullptr;
  int64_t staged_elements_ = 0;
  std::vector<Step> drain_;
};

}  // namespace tilewise::cpu
