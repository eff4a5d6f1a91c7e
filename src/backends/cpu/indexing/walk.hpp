#pragma once

// The order in which gather and scatter go through their elements.

#include <tilewise/primitives.hpp>

#include "core/cast.hpp"
#include "layout/algebra.hpp"
#include "layout/boxes.hpp"

namespace tilewise::cpu {

using primitives::Indexed;
using primitives::Operand;

/// The side that is walked in order, the side that is indexed, and the index.
using Views = std::array<View, 3>;

inline bool varies(const Axis& axis) { return axis.extent > 1 && lowest_stride(axis) != 0; }

/// Goes through the views in row-major order: a run by strides, and a batch of runs by tables.
class Walk {
 public:
  static constexpr int64_t most_in_batch = 1024;

  Walk(const Operand& walked, const Indexed& indexed, const Views& views)
      : views_(views),
        axis_(indexed.axis),
        sizes_{itemsize(walked.dtype), itemsize(walked.dtype), itemsize(indexed.index.dtype)},
        data_{walked.storage->data(), indexed.operand.storage->data(),
              indexed.index.storage->data()} {
    if (views_[0].rank() > 0) take_run();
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

  /// Calls `visit(walked, chosen)` with the addresses of each element.
  template <class Visit>
  void run(const Visit& visit) const {
    // Offsets on any axis repeat their pattern after this many indices.
    constexpr int64_t period = Layout::default_tile_size;
    const int64_t size = axis_.extent;
    const bool lists_all = size <= most_in_batch && 2 * size <= views_[0].volume();
    std::array<int64_t, 2 * most_in_batch> offsets;
    int64_t* const middle = &offsets[most_in_batch];
    for (int64_t i = 0; i < (lists_all ? size : period + 1); ++i)
      middle[i] = axis_.offset(i) * sizes_[1];
    if (lists_all) {
      std::copy_n(middle, size, middle - size);
      return run(visit, [middle](int64_t index) { return middle[index]; });
    }
    run(visit, [middle, size, jump = middle[period] - middle[0]](int64_t index) {
      const int64_t place = index + (index >> 63 & size);
      return middle[place & (period - 1)] + (place >> 5) * jump;
    });
  }

 private:
  using Table = std::array<int64_t, most_in_batch>;

  /// Takes the last dim out of the views if it is plain, or else its part within a face.
  void take_run() {
    constexpr int64_t face = Layout::face_size;
    const int last = views_[0].rank() - 1;
    const auto is_even = [](const View& view) {
      const Axis& axis = view.axes.back();
      return axis.is_plain() || (axis.bits[0] >= 4 && axis.origin % face == 0 && axis.step == 1 &&
                                 axis.extent % face == 0);
    };
    if (!std::ranges::all_of(views_, is_even)) return;
    run_ = joint_period(views_, last) == 1 ? extent(last) : face;
    for (int v = 0; v < 3; ++v) {
      strides_[v] = lowest_stride(views_[v].axes[last]) * sizes_[v];
      views_[v].slice(last, 0, views_[v].axes[last].extent / run_, run_);
    }
  }

  template <class Index, class Visit, class OffsetOf>
  [[gnu::noinline]] void run_batch(const std::array<std::byte*, 3> at,
                                   const std::array<Table, 3>& within, int64_t count,
                                   const Visit visit, const OffsetOf offset_of) const {
    const auto [walked_stride, chosen_stride, index_stride] = strides_;
    const int64_t length = run_;
    for (int64_t i = 0; i < count; ++i) {
      std::byte* walked = at[0] + within[0][i];
      std::byte* chosen = at[1] + within[1][i];
      const std::byte* index = at[2] + within[2][i];
      for (int64_t left = length; left > 0;
           --left, walked += walked_stride, chosen += chosen_stride, index += index_stride)
        visit(walked, chosen + offset_of(load<Index>(index)));
    }
  }

  template <class Visit, class OffsetOf>
  void run(const Visit& visit, const OffsetOf offset_of) const {
    std::array<Table, 3> within;
    for (int v = 0; v < 3; ++v) list_offsets(v, within[v]);
    Ints index(cut_ + 1, 0);
    for (int64_t left = views_[0].volume(); left > 0;) {
      std::array<std::byte*, 3> at{};
      for (int v = 0; v < 3; ++v) {
        int64_t offset = views_[v].base;
        for (int dim = 0; dim < views_[v].rank(); ++dim)
          offset += views_[v].axes[dim].offset(dim <= cut_ ? index[dim] : 0);
        at[v] = data_[v] + offset * sizes_[v];
      }
      const int64_t taken = std::min(step_, extent(cut_) - index.back());
      if (sizes_[2] == 8) run_batch<int64_t>(at, within, taken * inner_, visit, offset_of);
      if (sizes_[2] == 4) run_batch<std::int32_t>(at, within, taken * inner_, visit, offset_of);
      left -= taken * inner_;
      index.back() += taken - 1;
      for (int dim = cut_; dim >= 0 && ++index[dim] == extent(dim); --dim) index[dim] = 0;
    }
  }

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
  int64_t run_ = 1;
  std::array<int64_t, 3> strides_{};
  /// A batch has `step_` indices of dim `cut_`, and all `inner_` of the later dims.
  int cut_ = 0;
  int64_t step_ = 1;
  int64_t inner_ = 1;
};

/// Calls `job(views)` on up to four parts, in whose row-major order a square of the last two dims
/// is finished before the next. A row of tiles alone would use few of a cache's sets. Along each
/// dim, elements keep their order.
template <class Job>
void by_squares(Views views, const Job& job, int back = 2) {
  constexpr int64_t side = Layout::default_tile_size;
  const int last = views[0].rank() - 1;
  if (back == 0 || (back == 2 && (last < 1 || joint_period(views, last) == 1 ||
                                  views[0].axes[last].extent <= side))) {
    return job(views);
  }
  const int dim = last + 1 - back;
  const int64_t extent = views[0].axes[dim].extent;
  Views rest = views;
  for (View& view : rest) view.slice(dim, extent - extent % side, extent % side);
  for (View& view : views) {
    const int64_t stride = view.axes[dim].offset(side) - view.axes[dim].offset(0);
    view.slice(dim, 0, side);
    view.axes.insert_at(last - 1, Axis::plain(extent / side, stride));
  }
  if (extent >= side) by_squares(views, job, back - 1);
  if (extent % side > 0) by_squares(rest, job, back - 1);
}

}  // namespace tilewise::cpu
