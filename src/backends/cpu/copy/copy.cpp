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

Job job_for(const Transfer& transfer, Stores stores) {
  const auto& [dst, src] = transfer;
  PlanKey key;
  key.add(static_cast<int>(dst.dtype) << 16 | static_cast<int>(src.dtype) << 8 |
          static_cast<int>(stores));
  key.add(dst.view);
  key.add(src.view);
  return {.plan = cached_plan<CopyPlan>(key,
                                        [&] {
                                          return CopyPlan(transfer.dst.view, transfer.dst.dtype,
                                                          transfer.src.view, transfer.src.dtype,
                                                          stores);
                                        }),
          .dst = dst.base(),
          .src = src.base()};
}

/// Runs the jobs side by side, a slice of each in turn. Where they fill the same rows, as in a cat
/// on the last dim, each cache line is then fetched once.
void run_together(std::span<const Job> jobs, int64_t bytes, Stores stores) {
  const int64_t count = std::ssize(jobs);
  int64_t chunks = 0;
  for (const Job& job : jobs) chunks += job.plan->chunks();
  const int64_t slices = count == 1 ? chunks : std::clamp<int64_t>(bytes / (256 * kib), 1, chunks);
  parallel_for(slices, bytes, [&](int64_t begin, int64_t end) {
    const int64_t stride = count == 1 ? end - begin : 1;
    for (int64_t slice = begin; slice < end; slice += stride) {
      for (int64_t i = 0; i < count; ++i) {
        // The phase spreads jobs of a few chunks over the slices.
        const int64_t phase = (count - 1 - i) * slices / count;
        const int64_t total = jobs[i].plan->chunks();
        const int64_t first = count == 1 ? begin : (slice * total + phase) / slices;
        const int64_t last = count == 1 ? end : ((slice + 1) * total + phase) / slices;
        if (first < last) jobs[i].plan->run(jobs[i].dst, jobs[i].src, first, last);
      }
    }
    if (stores == Stores::streaming) finish_streaming();
  });
}

}  // namespace

bool copy(std::span<const Transfer> transfers) {
  int64_t bytes = 0;
  for (const auto& [dst, src] : transfers) {
    bytes += dst.view.volume() * (itemsize(dst.dtype) + itemsize(src.dtype));
  }
  if (bytes == 0) return true;
  static const int64_t th = getenv("TH") ? atol(getenv("TH")) * mib : streaming_threshold();
  const Stores stores = bytes > th ? Stores::streaming : Stores::cached;
  if (transfers.size() == 1) {
    const Job job = job_for(transfers[0], stores);
    run_together({&job, 1}, bytes, stores);
    return true;
  }
  std::vector<Job> jobs;
  jobs.reserve(transfers.size());
  for (const Transfer& transfer : transfers) {
    if (transfer.dst.view.volume() > 0) jobs.push_back(job_for(transfer, stores));
  }
  run_together(jobs, bytes, stores);
  return true;
}

}  // namespace tilewise::cpu
