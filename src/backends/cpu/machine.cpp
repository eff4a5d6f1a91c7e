#include "backends/cpu/machine.hpp"

#include <tilewise/runtime.hpp>

#include "core/arithmetic.hpp"
#include "core/check.hpp"

#include <fmt/ranges.h>
#include <hwy/targets.h>
#include <unistd.h>

namespace tilewise {
namespace {

/// Taken before any call narrows what Highway reports.
const std::vector<int64_t>& usable_targets() {
  static const std::vector<int64_t> targets = [] {
    std::vector<int64_t> found;
    // Highway 1.0.3 reports no NEON on a processor without AES, but falls back to it.
    const int64_t usable = (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET;
    for (int64_t rest = usable; rest != 0; rest &= rest - 1) found.push_back(rest & -rest);
    return found;
  }();
  return targets;
}

std::atomic<int64_t> chosen_target{0};

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void set_instruction_set(std::string_view name) {
  const auto target = std::ranges::find(usable_targets(), name, [](int64_t candidate) {
    return std::string_view(hwy::TargetName(candidate));
  });
  if (target == usable_targets().end()) {
    fail("set_instruction_set", "'{}' is not usable here; these are: {}", name,
         fmt::join(instruction_sets(), ", "));
  }
  hwy::GetChosenTarget().Update(*target);
  chosen_target = *target;
}

int64_t cpu::instruction_set_id() { return chosen_target.load(std::memory_order_relaxed); }

int cpu::vector_lanes() {
  const int64_t target =
      instruction_set_id() != 0 ? instruction_set_id() : usable_targets().front();
  if (!HWY_ARCH_X86 || target > HWY_AVX2) return 4;
  return target == HWY_AVX2 ? 8 : 16;
}

int64_t cpu::core_cache_bytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 * kib);
  return bytes;
}

int64_t cpu::streaming_threshold() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 8 * mib, 32 * mib);
  return bytes;
}

}  // namespace tilewise
