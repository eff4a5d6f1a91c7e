// The gather and scatter primitives. The innermost dims that the index does not vary along are
// moved as a block. The others are walked in row-major order.

#include <tilewise/runtime.hpp>

#include "backends/cpu/copy/cache_lines.hpp"
#include "backends/cpu/copy/copy_plan.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/rows/row_plan.hpp"
#include "backends/indexed.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {
namespace {

using primitives::Indexed;

/// The side that is walked in order, the side that is indexed, and the index.
using Views = std::array<View, 3>;

bool varies(const Axis& axis) { return axis.extent > 1 && lowest_stride(axis) != 0; }

/// The addresses of a run of indices of the last dim, on both sides.
struct Batch {
  static constexpr int64_t size = 256;
  int64_t count;
  std::array<std::byte*, size> walked;
  std::array<std::byte*, size> chosen;
};

class Walk {
 public:
  Walk(const Operand& walked, const Indexed& indexed, const Views& views)
      : views_(views),
        axis_(indexed.axis),
        size_(itemsize(walked.dtype)),
        wide_index_(indexed.index.dtype == int64),
        data_{walked.storage->data(), indexed.operand.storage->data(),
              indexed.index.storage->data()} {
    if (views_[0].rank() == 0) {
      for (View& view : views_) view.axes.push_back(Axis{});
    }
  }

  /// Calls `visit(batch)` for each batch, in row-major order.
  template <class Visit>
  void run(const Visit& visit) const {
    // A batch is a whole number of periods, so these offsets serve for all.
    std::array<std::array<int64_t, Batch::size>, 3> within;
    const std::array<int64_t, 3> sizes{size_, size_, wide_index_ ? 8 : 4};
    for (int v = 0; v < 3; ++v) {
      const Axis& last = views_[v].axes.back();
      for (int64_t i = 0; i < std::min(width(), Batch::size); ++i)
        within[v][i] = (last.offset(i) - last.offset(0)) * sizes[v];
    }
    Ints index(views_[0].rank(), 0);
    Batch batch;
    const Axis axis = axis_;
    for (int64_t left = views_[0].volume(); left > 0; left -= batch.count) {
      std::array<std::byte*, 3> at{};
      for (int v = 0; v < 3; ++v) {
        int64_t offset = views_[v].base;
        for (std::size_t dim = 0; dim < index.size(); ++dim)
          offset += views_[v].axes[dim].offset(index[dim]);
        at[v] = data_[v] + offset * sizes[v];
      }
      const int64_t count = batch.count = std::min(Batch::size, width() - index.back());
      const auto locate = [&]<class Index>(const auto& offset_of) {
        for (int64_t i = 0; i < count; ++i) {
          batch.walked[i] = at[0] + within[0][i];
          batch.chosen[i] =
              at[1] + within[1][i] + offset_of(load<Index>(at[2] + within[2][i])) * sizes[1];
        }
      };
      const auto locate_by = [&](const auto& offset_of) {
        wide_index_ ? locate.template operator()<int64_t>(offset_of)
                    : locate.template operator()<std::int32_t>(offset_of);
      };
      if (axis.is_plain()) {
        locate_by([&](int64_t i) {
          return (axis.origin + i + (i < 0 ? axis.extent : 0)) * axis.stride();
        });
      } else {
        locate_by([&](int64_t i) { return indexed_offset(axis, i); });
      }
      visit(batch);
      index.back() += count - 1;
      for (int dim = views_[0].rank() - 1; dim >= 0 && ++index[dim] == views_[0].axes[dim].extent;
           --dim)
        index[dim] = 0;
    }
  }

 private:
  int64_t width() const { return views_[0].axes.back().extent; }

  Views views_;
  Axis axis_;
  int64_t size_;
  bool wide_index_;
  std::array<std::byte*, 3> data_;
};

/// Moves the blocks of a batch, from `from` to `to`.
class Mover {
 public:
  /// Takes the block's axes out of `views`.
  Mover(Views& views, DType dtype, bool gathers, bool takes_blocks) : dtype_(dtype) {
    int64_t nearest = std::numeric_limits<int64_t>::max();
    for (int dim = 0; dim < views[0].rank(); ++dim) {
      if (!varies(views[2].axes[dim])) continue;
      const Axis& walked = views[0].axes[dim];
      if (varies(walked)) nearest = std::min(nearest, std::abs(lowest_stride(walked)));
    }
    View to;
    View from;
    const int64_t total = 2 * views[0].volume() * itemsize(dtype);
    for (int dim = views[0].rank() - 1; dim >= 0; --dim) {
      // Blocks are written in any order, so none may have two elements in one place.
      const bool in_block = takes_blocks && !varies(views[2].axes[dim]) &&
                            (gathers || varies(views[1].axes[dim])) &&
                            std::abs(lowest_stride(views[0].axes[dim])) < nearest;
      if (!in_block && views[0].axes[dim].extent > 1) continue;
      to.axes.insert_at(0, views[gathers ? 0 : 1].axes[dim]);
      from.axes.insert_at(0, views[gathers ? 1 : 0].axes[dim]);
      for (View& view : views) view.axes.erase_at(dim);
    }
    block_bytes_ = to.volume() * itemsize(dtype);
    if (to.volume() == 1) return;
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

  void move(std::span<std::byte* const> to, std::span<std::byte* const> from) const {
    if (!plan_) {
      visit_dtype(dtype_, [&]<class T>() {
        for (std::size_t i = 0; i < to.size(); ++i) std::memcpy(to[i], from[i], sizeof(T));
      });
      return;
    }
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

 private:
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

  DType dtype_;
  int64_t block_bytes_;
  bool streams_ = false;
  std::shared_ptr<const Plan> plan_;
};

/// Runs `job(views)` on parts of the views, cut along the largest dim for which `separable(dim)`.
template <class Separable, class Job>
void in_parts(const Views& views, int64_t cost, const Separable& separable, const Job& job) {
  int cut = -1;
  for (int dim = 0; dim < views[0].rank(); ++dim) {
    const bool enough = cut >= 0 && views[0].axes[cut].extent >= 8 * get_num_threads();
    if (separable(dim) && !enough &&
        (cut < 0 || views[0].axes[dim].extent > views[0].axes[cut].extent))
      cut = dim;
  }
  parallel_for(cut < 0 ? 1 : views[0].axes[cut].extent, cost, [&](int64_t begin, int64_t end) {
    Views part = views;
    for (View& view : part) {
      if (cut >= 0) view.slice(cut, begin, end - begin);
    }
    job(part);
  });
}

/// With `by_rows`, the last dim goes to one row of the destination, and is added a run at a time.
void add_in_order(const Indexed& dst, const Operand& src, Views views, bool by_rows) {
  JointViews row(2);
  for (std::size_t v = 0; by_rows && v < views.size(); ++v) {
    if (v < row.size()) row[v].axes.push_back(views[v].axes.back());
    views[v].axes.pop_back();
  }
  const int size = itemsize(src.dtype);
  const Segments runs(row, std::array{size, size}, 1 << 30);
  visit_dtype(src.dtype, [&]<class T>() {
    Walk(src, dst, views).run([&](const Batch& batch) {
      for (int64_t i = 0; i < batch.count; ++i) {
        for (const auto [at, lanes] : runs.all) {
          std::byte* const to = batch.chosen[i] + at[1];
          const std::byte* const from = batch.walked[i] + at[0];
#ifndef __clang__
#pragma GCC ivdep
#endif
          for (int64_t k = 0; k < lanes; ++k)
            accumulate<T>(to + k * sizeof(T), from + k * sizeof(T));
        }
      }
    });
  });
}

}  // namespace

bool gather(const Operand& dst, const Indexed& src) {
  if (dst.view.volume() == 0) return true;
  Views views{dst.view, src.operand.view, src.index.view};
  const Mover mover(views, dst.dtype, true, true);
  in_parts(
      views, mover.cost(views[0].volume()), [](int) { return true; },
      [&](const Views& part) {
        Walk(dst, src, part).run([&](const Batch& batch) {
          mover.move(std::span(batch.walked).first(batch.count), batch.chosen);
        });
      });
  return true;
}

bool scatter(const Indexed& dst, const Operand& src, bool accumulates) {
  if (src.view.volume() == 0) return true;
  Views views{src.view, dst.operand.view, dst.index.view};
  const Mover mover(views, src.dtype, false, !accumulates);
  // Two writes can meet only if they differ in no dim along which the destination moves.
  const auto separable = [&](int dim) { return varies(views[1].axes[dim]); };
  const bool adds_rows = accumulates && views[0].rank() > 0 && separable(views[0].rank() - 1) &&
                         !varies(views[2].axes.back());
  const int64_t cost = mover.cost(views[0].volume()) / (adds_rows ? 8 : 1);
  in_parts(views, cost, separable, [&](const Views& part) {
    if (accumulates) return add_in_order(dst, src, part, adds_rows);
    Walk(src, dst, part).run([&](const Batch& batch) {
      mover.move(std::span(batch.chosen).first(batch.count), batch.walked);
    });
  });
  return true;
}

}  // namespace tilewise::cpu
