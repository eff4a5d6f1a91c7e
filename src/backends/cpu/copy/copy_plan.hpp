#pragma once

#include "backends/cpu/copy/block_move.hpp"
#include "layout/chunk_grid.hpp"

#include <memory>

namespace tilewise::cpu {

/// A whole copy as a numbered list of chunks, which threads may share in any way.
class CopyPlan {
 public:
  /// The views' bases are ignored: `run` takes their addresses.
  CopyPlan(View dst, DType to, View src, DType from, Stores stores);

  /// The same, from this thread's cache.
  static std::shared_ptr<const CopyPlan> cached(const View& dst, DType to, const View& src,
                                                DType from, Stores stores);

  int64_t chunks() const { return chunks_; }
  /// The bytes of a plain copy that would take as long.
  int64_t cost() const { return cost_; }
  void run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const;
  int64_t footprint() const;

 private:
  /// How to move one kind of chunk. In a streaming copy, the next chunk is fetched meanwhile, and
  /// this one is moved in small blocks so that the fetching never pauses for long.
  struct Kind {
    Kind(JointViews views, DType to, DType from, Stores stores);
    void run(std::byte* dst, const std::byte* src, Lookahead ahead) const;

    struct Block {
      int move;
      Start start;
    };
    std::vector<BlockMove> moves;
    std::vector<Block> blocks;
    std::vector<int64_t> source_lines;
  };

  struct Pass {
    void run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const;

    ChunkGrid grid;
    std::vector<Kind> kinds;
  };

  void add_pass(const JointViews& views, DType to, DType from, Stores stores);

  std::vector<Pass> passes_;
  int64_t chunks_ = 0;
  int64_t cost_ = 0;
};

}  // namespace tilewise::cpu
