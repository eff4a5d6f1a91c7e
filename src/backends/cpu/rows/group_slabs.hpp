#pragma once

#include <tilewise/runtime.hpp>

#include "backends/cpu/overrides.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

#include <bit>

namespace tilewise::cpu {

/// Cuts (N, C, *) into slabs of whole groups, small enough to stay in cache from the pass that adds
/// them up to the pass that writes them, if a group is.
class GroupSlabs {
 public:
  /// With several samples, a slab has all channels.
  struct Slab {
    Operand of(Operand whole) const {
      whole.view.slice(0, sample, samples);
      whole.view.slice(1, channel, channels);
      return whole;
    }
    /// A table with an entry for each channel of each sample, as a view of `extents`.
    View table(const Ints& extents) const {
      Ints sizes(extents.size(), 1);
      sizes[0] = samples;
      sizes[1] = channels;
      return repeated_view(dense_view(sizes), extents);
    }

    int64_t sample;
    int64_t samples;
    int64_t channel;
    int64_t channels;
    /// The first, in (N, groups).
    int64_t group;
  };

  GroupSlabs(const Tensor& input, const Tensor& output, int64_t groups, int64_t slab_bytes)
      : input_(input),
        samples_(input.shape()[0]),
        groups_(groups),
        group_size_(input.shape()[1] / groups) {
    const int64_t bytes = input.numel() * itemsize(input.dtype());
    // A slab of a few channels would use only a part of each line or tile, if they lie within
    // those.
    const Axis& channels = input.view().axes[1];
    const bool separable =
        channels.is_plain() && lowest_stride(channels) != 1 && output.view().axes[1].is_plain();
    const int64_t wanted =
        std::max<int64_t>(1, std::min(slab_bytes, bytes / 4) / (bytes / samples_ / groups));
    slab_groups_ =
        separable ? std::min<int64_t>(groups, std::bit_floor<std::uint64_t>(wanted)) : groups;
    slab_samples_ = slab_groups_ == groups ? std::max<int64_t>(1, wanted / groups) : 1;
    count_ = ceil_div(samples_, slab_samples_) * ceil_div(groups, slab_groups_);
    two_fit_ = bytes / count_ <= slab_bytes * 8 / 5;
  }

  int64_t group_size() const { return group_size_; }

  /// Calls `job(slab, next)` for each. `next` is the distance in bytes to the input's next slab if
  /// that should be fetched meanwhile, else 0.
  template <class Job>
  void for_each(int64_t work, const Job& job) const {
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const bool fetches = i + 1 < end && two_fit_;
        job(at(i), fetches ? at(i + 1).of(input_).base() - at(i).of(input_).base() : 0);
      }
    };
    // With few slabs, each is shared among the threads instead.
    if (count_ >= 2 * get_num_threads() || count_ % get_num_threads() == 0) {
      parallel_for(count_, input_.view.volume() * work, run);
    } else {
      run(0, count_);
    }
  }

 private:
  Slab at(int64_t index) const {
    const int64_t in_sample = ceil_div(groups_, slab_groups_);
    const int64_t sample = index / in_sample * slab_samples_;
    const int64_t group = index % in_sample * slab_groups_;
    return {sample, std::min(slab_samples_, samples_ - sample), group * group_size_,
            std::min(slab_groups_, groups_ - group) * group_size_, sample * groups_ + group};
  }

  Operand input_;
  int64_t samples_;
  int64_t groups_;
  int64_t group_size_;
  int64_t slab_groups_;
  int64_t slab_samples_;
  int64_t count_;
  bool two_fit_;
};

}  // namespace tilewise::cpu
