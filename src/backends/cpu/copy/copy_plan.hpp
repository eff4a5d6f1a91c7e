#pragma once

#include "backends/cpu/copy/block_move.hpp"
#include "layout/chunk_grid.hpp"

namespace tilewise::cpu {

/// A whole copy as a numbered list of chunks, which threads may share in any way.
class CopyPlan {
 public:
  /// The views' bases are ignored: `run` takes their addresses.
  CopyPlan(View dst, DType to, View src, DType from, Stores stores);

  int64_t chunks() const { return chunks_; }
  void run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const;
  int64_t footprint() const;

 private:
  struct Kind {
    BlockMove move;
    std::vector<int64_t> source_lines;  // Empty unless the copy streams.
    int64_t lookahead_rate = 1;
  };
  struct Pass {
    ChunkGrid grid;
    std::vector<Kind> kinds;

    void run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const;
  };

  void add_pass(const JointViews& views, DType to, DType from, Stores stores);

  std::vector<Pass> passes_;
  int64_t chunks_ = 0;
};

}  // namespace tilewise::cpu
