// The copy primitive: finds each transfer's plan, and shares the chunks among threads.

#include "backends/cpu/copy/copy_plan.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/overrides.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

#include <cstring>

namespace tilewise::cpu {
namespace {

using primitives::Transfer;

/// One transfer, as chunks that threads can share.
class Job {
 public:
  Job(const Operand& dst, const Operand& src, bool streams) : dst_(dst.base()), src_(src.base()) {
    // Looking a plan up would take longer than copying a small run.
    if (!streams && dst.dtype == src.dtype && is_one_run(dst.view) && is_one_run(src.view)) {
      run_bytes_ = dst.view.volume() * itemsize(dst.dtype);
      return;
    }
    const bool aligned = reinterpret_cast<std::uintptr_t>(dst_) % cache_line == 0;
    Stores stores = Stores::cached;
    if (streams) stores = aligned ? Stores::streaming_aligned : Stores::streaming;
    plan_ = CopyPlan::cached(dst.view, dst.dtype, src.view, src.dtype, stores);
  }

  int64_t chunks() const { return plan_ ? plan_->chunks() : ceil_div(run_bytes_, run_chunk); }
  int64_t cost() const { return plan_ ? plan_->cost() : 2 * run_bytes_; }

  void run(int64_t begin, int64_t end) const {
    if (plan_) {
      plan_->run(dst_, src_, begin, end);
      return;
    }
    const int64_t first = begin * run_chunk;
    std::memcpy(dst_ + first, src_ + first, std::min(end * run_chunk, run_bytes_) - first);
  }

 private:
  static constexpr int64_t run_chunk = 8 * kib;

  std::byte* dst_;
  const std::byte* src_;
  std::shared_ptr<const CopyPlan> plan_;
  int64_t run_bytes_ = 0;
};

void run_alone(const Job& job, bool streams) {
  parallel_for(job.chunks(), job.cost(), [&](int64_t begin, int64_t end) {
    job.run(begin, end);
    if (streams) finish_streaming();
  });
}

/// Runs the jobs side by side, a slice of each in turn. Where they fill the same rows, as in a cat
/// on the last dim, each cache line is then fetched once.
void run_together(std::span<const Job> jobs, bool streams) {
  const int64_t count = std::ssize(jobs);
  int64_t cost = 0;
  for (const Job& job : jobs) cost += job.cost();
  const int64_t slices = cost < parallel_bytes ? 1 : round_up(ceil_div(cost, 512 * kib), 2);
  parallel_for(slices, cost, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      for (int64_t i = 0; i < count; ++i) {
        // The phase spreads jobs of a few chunks over the slices.
        const int64_t phase = (count - 1 - i) * slices / count;
        const int64_t chunks = jobs[i].chunks();
        const int64_t first = (slice * chunks + phase) / slices;
        const int64_t last = ((slice + 1) * chunks + phase) / slices;
        if (first < last) jobs[i].run(first, last);
      }
    }
    if (streams) finish_streaming();
  });
}

}  // namespace

bool copy(std::span<const Transfer> transfers) {
  if (std::ranges::any_of(transfers,
                          [](const Transfer& it) { return is_block_float(it.src.dtype); })) {
    for (const auto& [dst, src] : transfers)
      is_block_float(src.dtype) ? unpack(dst, src) : copy_one(dst, src);
    return true;
  }
  int64_t bytes = 0;
  for (const auto& [dst, src] : transfers) {
    bytes += dst.view.volume() * (itemsize(dst.dtype) + itemsize(src.dtype));
  }
  if (bytes == 0) return true;
  const bool streams = bytes > streaming_threshold();
  if (transfers.size() == 1) {
    run_alone(Job(transfers[0].dst, transfers[0].src, streams), streams);
    return true;
  }
  std::vector<Job> jobs;
  jobs.reserve(transfers.size());
  for (const auto& [dst, src] : transfers) {
    if (dst.view.volume() > 0) jobs.emplace_back(dst, src, streams);
  }
  run_together(jobs, streams);
  return true;
}

}  // namespace tilewise::cpu
