// The copy primitive: finds each transfer's plan, and shares the chunks among threads.

#include "backends/cpu/copy/copy_plan.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

using primitives::Transfer;

struct Job {
  std::shared_ptr<const CopyPlan> plan;
  std::byte* dst;
  const std::byte* src;
};

Job job_for(const Operand& dst, const Operand& src, bool streams) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(dst.base()) % cache_line == 0;
  Stores stores = Stores::cached;
  if (streams) stores = aligned ? Stores::streaming_aligned : Stores::streaming;
  PlanKey key;
  key.add(static_cast<int>(dst.dtype) << 16 | static_cast<int>(src.dtype) << 8 |
          static_cast<int>(stores));
  key.add(dst.view);
  key.add(src.view);
  const auto make = [&] { return CopyPlan(dst.view, dst.dtype, src.view, src.dtype, stores); };
  return {.plan = cached_plan<CopyPlan>(key, make), .dst = dst.base(), .src = src.base()};
}

void run_alone(const Job& job, bool streams) {
  parallel_for(job.plan->chunks(), job.plan->cost(), [&](int64_t begin, int64_t end) {
    job.plan->run(job.dst, job.src, begin, end);
    if (streams) finish_streaming();
  });
}

/// Runs the jobs side by side, a slice of each in turn. Where they fill the same rows, as in a cat
/// on the last dim, each cache line is then fetched once.
void run_together(std::span<const Job> jobs, bool streams) {
  const int64_t count = std::ssize(jobs);
  int64_t cost = 0;
  for (const Job& job : jobs) cost += job.plan->cost();
  const int64_t slices = round_up(ceil_div(cost, 512 * kib), 2);
  parallel_for(slices, cost, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      for (int64_t i = 0; i < count; ++i) {
        // The phase spreads jobs of a few chunks over the slices.
        const int64_t phase = (count - 1 - i) * slices / count;
        const int64_t chunks = jobs[i].plan->chunks();
        const int64_t first = (slice * chunks + phase) / slices;
        const int64_t last = ((slice + 1) * chunks + phase) / slices;
        if (first < last) jobs[i].plan->run(jobs[i].dst, jobs[i].src, first, last);
      }
    }
    if (streams) finish_streaming();
  });
}

}  // namespace

bool copy(std::span<const Transfer> transfers) {
  int64_t bytes = 0;
  for (const auto& [dst, src] : transfers) {
    bytes += dst.view.volume() * (itemsize(dst.dtype) + itemsize(src.dtype));
  }
  if (bytes == 0) return true;
  const bool streams = bytes > streaming_threshold();
  if (transfers.size() == 1) {
    run_alone(job_for(transfers[0].dst, transfers[0].src, streams), streams);
    return true;
  }
  std::vector<Job> jobs;
  jobs.reserve(transfers.size());
  for (const auto& [dst, src] : transfers) {
    if (dst.view.volume() > 0) jobs.push_back(job_for(dst, src, streams));
  }
  run_together(jobs, streams);
  return true;
}

}  // namespace tilewise::cpu
