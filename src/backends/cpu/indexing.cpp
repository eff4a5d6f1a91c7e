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

/// Goes through the views in row-major order, a batch of the last dims at a time.
class Walk {
 public:
  static constexpr int64_t most_in_batch = 1024;

  Walk(const Operand& walked, const Indexed& indexed, const Views& views)
      : views_(views),
        axis_(indexed.axis),
        sizes_{itemsize(walked.dtype), itemsize(walked.dtype), itemsize(indexed.index.dtype)},
        data_{walked.storage->data(), indexed.operand.storage->data(),
              indexed.index.storage->data()} {
    if (views_[0].rank() == 0) {
      for (View& view : views_) view.axes.push_back(Axis{});
    }
    // A batch is a whole number of periods of its first dim, so one table of offsets serves for
    // all.
    for (cut_ = views_[0].rank() - 1; cut_ > 0; inner_ *= extent(cut_--)) {
      const int64_t least = std::min(joint_period(views_, cut_ - 1), extent(cut_ - 1));
      if (inner_ * extent(cut_) * least > most_in_batch) break;
    }
    const int64_t room = most_in_batch / inner_;
    step_ = extent(cut_) <= room ? extent(cut_) : room - room % joint_period(views_, cut_);
  }

  /// Calls `visit(count, walked, chosen)` for each batch. Those give the addresses of its elements.
  template <class Visit>
  void run(const Visit& visit) const {
    std::array<Table, 3> within;
    for (int v = 0; v < 3; ++v) list_offsets(v, within[v]);
    Ints index(cut_ + 1, 0);
    const Axis axis = axis_;
    const int64_t size = sizes_[1];
    for (int64_t left = views_[0].volume(); left > 0;) {
      std::array<std::byte*, 3> at{};
      for (int v = 0; v < 3; ++v) {
        int64_t offset = views_[v].base;
        for (int dim = 0; dim < views_[v].rank(); ++dim)
          offset += views_[v].axes[dim].offset(dim <= cut_ ? index[dim] : 0);
        at[v] = data_[v] + offset * sizes_[v];
      }
      const int64_t taken = std::min(step_, extent(cut_) - index.back());
      const auto locate = [&]<class Index>(const auto offset_of) {
        visit(
            taken * inner_, [start = at[0], &within](int64_t i) { return start + within[0][i]; },
            [=, start = at[1], indices = at[2], &within](int64_t i) {
              return start + (within[1][i] + offset_of(load<Index>(indices + within[2][i])));
            });
      };
      const auto locate_by = [&](const auto offset_of) {
        sizes_[2] == 8 ? locate.template operator()<int64_t>(offset_of)
                       : locate.template operator()<std::int32_t>(offset_of);
      };
      if (axis.is_plain()) {
        locate_by([axis, stride = axis.stride() * size](int64_t i) {
          return (axis.origin + i + (i < 0 ? axis.extent : 0)) * stride;
        });
      } else {
        locate_by([=](int64_t i) { return indexed_offset(axis, i) * size; });
      }
      left -= taken * inner_;
      index.back() += taken - 1;
      for (int dim = cut_; dim >= 0 && ++index[dim] == extent(dim); --dim) index[dim] = 0;
    }
  }

 private:
  using Table = std::array<int64_t, most_in_batch>;

  int64_t extent(int dim) const { return views_[0].axes[dim].extent; }

  /// In bytes, from a batch's first element.
  void list_offsets(int v, Table& table) const {
    table[0] = 0;
    int64_t count = 1;
    for (int dim = views_[v].rank() - 1; dim >= cut_; --dim) {
      const Axis& axis = views_[v].axes[dim];
      const int64_t length = dim == cut_ ? step_ : axis.extent;
      for (int64_t i = 1; i < length; ++i) {
        const int64_t shift = (axis.offset(i) - axis.offset(0)) * sizes_[v];
        for (int64_t k = 0; k < count; ++k) table[i * count + k] = table[k] + shift;
      }
      count *= length;
    }
  }

  Views views_;
  Axis axis_;
  std::array<int64_t, 3> sizes_;
  std::array<std::byte*, 3> data_;
  /// A batch has `step_` indices of dim `cut_`, and all `inner_` of the later dims.
  int cut_ = 0;
  int64_t step_ = 1;
  int64_t inner_ = 1;
};

/// Moves the blocks of a batch, from `from` to `to`.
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

  template <class To, class From>
  void move(int64_t count, const To to, const From from) const {
    const auto copy_each = [&](auto bytes) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(to(i), from(i), bytes);
    };
    if (plan_) {
      std::array<std::array<std::byte*, Walk::most_in_batch>, 2> places;
      for (int64_t i = 0; i < count; ++i)
        std::tie(places[0][i], places[1][i]) = std::pair(to(i), from(i));
      move_blocks(std::span(places[0]).first(count), places[1]);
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

template <class T>
[[gnu::noinline]] void add_row(std::byte* to, const std::byte* from, const Segments& runs) {
  for (const auto [at, lanes] : runs.all) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t k = 0; k < lanes; ++k)
      accumulate<T>(to + at[1] + k * sizeof(T), from + at[0] + k * sizeof(T));
  }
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
    Walk(src, dst, views).run([&](int64_t count, const auto walked, const auto chosen) {
      if (!by_rows) {
        for (int64_t i = 0; i < count; ++i) accumulate<T>(chosen(i), walked(i));
        return;
      }
      for (int64_t i = 0; i < count; ++i) add_row<T>(chosen(i), walked(i), runs);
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
        Walk(dst, src, part).run([&](int64_t count, const auto walked, const auto chosen) {
          mover.move(count, walked, chosen);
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
                         !varies(views[2].axes.back()) && views[0].axes.back().extent >= 8;
  const int64_t cost = mover.cost(views[0].volume()) / (adds_rows ? 8 : 1);
  in_parts(views, cost, separable, [&](const Views& part) {
    if (accumulates) return add_in_order(dst, src, part, adds_rows);
    Walk(src, dst, part).run([&](int64_t count, const auto walked, const auto chosen) {
      mover.move(count, chosen, walked);
    });
  });
  return true;
}

}  // namespace tilewise::cpu
