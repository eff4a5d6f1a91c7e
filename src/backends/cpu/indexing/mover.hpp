#pragma once

#include "backends/cpu/copy/cache_lines.hpp"
#include "backends/cpu/copy/copy_plan.hpp"
#include "backends/cpu/indexing/walk.hpp"
#include "backends/cpu/plan_cache.hpp"

#include <utility>

namespace tilewise::cpu {

/// Moves the blocks that a walk finds.
class Mover {
 public:
  /// Takes the block's axes out of `views`.
  Mover(Views& views, DType dtype, bool gathers, bool takes_blocks) {
    int64_t nearest = std::numeric_limits<int64_t>::max();
    for (int dim = 0; dim < views[0].rank(); ++dim) {
      if (!varies(views[2].axes[dim])) continue;
      const Axis& walked = views[0].axes[dim];
      if (varies(walked)) nearest = std::min(nearest, std::abs(lowest_stride(walked)));
    }
    View to;
    View from;
    const int64_t total = 2 * views[0].volume() * itemsize(dtype);
    // Blocks are written in any order, so none may have two elements in one place.
    const auto suits_block = [&](int dim) {
      return !varies(views[2].axes[dim]) && (gathers || varies(views[1].axes[dim])) &&
             std::abs(lowest_stride(views[0].axes[dim])) < nearest;
    };
    int64_t elements = 1;
    for (int dim = 0; dim < views[0].rank(); ++dim)
      elements *= suits_block(dim) ? views[0].axes[dim].extent : 1;
    takes_blocks = takes_blocks && elements >= least_block;
    for (int dim = views[0].rank() - 1; dim >= 0; --dim) {
      if (!(takes_blocks && suits_block(dim)) && views[0].axes[dim].extent > 1) continue;
      to.axes.insert_at(0, views[gathers ? 0 : 1].axes[dim]);
      from.axes.insert_at(0, views[gathers ? 1 : 0].axes[dim]);
      for (View& view : views) view.axes.erase_at(dim);
    }
    block_bytes_ = to.volume() * itemsize(dtype);
    if (to.volume() == 1 ||
        (block_bytes_ <= longest_plain_run && is_one_run(to) && is_one_run(from)))
      return;
    // A row of bfloat16 tiles fills only half of each of its lines.
    const bool whole_lines = to.axes.back().is_plain()
                                 ? is_one_run(to)
                                 : itemsize(dtype) >= 4 && runs_in_faces(to.axes.back());
    streams_ = gathers && total > streaming_threshold() && whole_lines;
    PlanKey key;
    key.add(static_cast<int>(dtype) << 1 | static_cast<int>(streams_));
    key.add(to);
    key.add(from);
    plan_ = cached_plan<Plan>(key, [&] { return Plan(to, from, dtype, streams_); });
  }

  int64_t cost(int64_t blocks) const { return blocks * (2 * block_bytes_ + 64); }

  /// Moves from the chosen places to the walked ones if it `Gathers`, else the other way.
  template <bool Gathers>
  void move(const Walk& walk) const {
    const auto for_each = [&](const auto& visit) {
      walk.run([visit](std::byte* walked, std::byte* chosen) {
        Gathers ? visit(walked, chosen) : visit(chosen, walked);
      });
    };
    const auto copy_each = [&](auto bytes) {
      for_each([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
    };
    if (plan_) {
      std::array<std::array<std::byte*, Walk::most_in_batch>, 2> places;
      std::size_t count = 0;
      const auto flush = [&] {
        move_blocks(std::span(places[0]).first(std::exchange(count, 0)), places[1]);
      };
      for_each([&](std::byte* to, std::byte* from) {
        std::tie(places[0][count], places[1][count]) = std::pair(to, from);
        if (++count == places[0].size()) flush();
      });
      flush();
    } else if (block_bytes_ == 1) {
      copy_each(std::integral_constant<int, 1>());
    } else if (block_bytes_ == 2) {
      copy_each(std::integral_constant<int, 2>());
    } else if (block_bytes_ == 4) {
      copy_each(std::integral_constant<int, 4>());
    } else if (block_bytes_ == 8) {
      copy_each(std::integral_constant<int, 8>());
    } else {
      copy_each(block_bytes_);
    }
  }

 private:
  /// Smaller blocks go an element at a time, and runs up to this many bytes need no plan.
  static constexpr int64_t least_block = 5;
  static constexpr int64_t longest_plain_run = 256;

  void move_blocks(std::span<std::byte* const> to, std::span<std::byte* const> from) const {
    for (std::size_t i = 0; i < to.size(); ++i) {
      if (plan_->large) {
        plan_->large->run(to[i], from[i], 0, plan_->large->chunks());
        continue;
      }
      // The hardware cannot guess where the blocks lie.
      const std::vector<int64_t>& lines = plan_->lines;
      const std::size_t later = std::min(i + plan_->distance, to.size() - 1);
      Lookahead ahead = lookahead_of(from[later], lines);
      if (!streams_)
        ahead.fetch(plan_->scattered ? std::ssize(lines) : std::min<int64_t>(std::ssize(lines), 8));
      if (!streams_ && plan_->scattered)
        lookahead_of(to[later], plan_->target_lines).fetch(std::ssize(plan_->target_lines));
      const bool aligned = reinterpret_cast<std::uintptr_t>(to[i]) % cache_line == 0;
      plan_->small[streams_ && aligned ? 1 : 0](to[i], from[i], ahead);
    }
    if (streams_) finish_streaming();
  }

  struct Plan {
    Plan(const View& to, const View& from, DType dtype, bool streams) {
      const Stores stores = streams ? Stores::streaming : Stores::cached;
      if (to.volume() * itemsize(dtype) > 32 * kib) {
        large.emplace(to, dtype, from, dtype, stores);
        return;
      }
      small.emplace_back(to, dtype, from, dtype, stores);
      if (streams) small.emplace_back(to, dtype, from, dtype, Stores::streaming_aligned);
      scattered = !is_one_run(from) || !is_one_run(to);
      target_lines = cache_lines(to, dtype);
      lines = cache_lines(from, dtype);
      distance = std::max<std::size_t>(1, 32 / lines.size());
    }
    int64_t footprint() const {
      return large ? large->footprint() : 2 * small[0].footprint() + 16 * std::ssize(lines);
    }

    std::optional<CopyPlan> large;
    /// For any destination, then for one that starts on a line.
    std::vector<BlockMove> small;
    /// Whether a block is in pieces, which the hardware does not fetch ahead.
    bool scattered = false;
    std::vector<int64_t> target_lines;
    std::vector<int64_t> lines;
    std::size_t distance = 1;
  };

  int64_t block_bytes_;
  bool streams_ = false;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace tilewise::cpu
