#pragma once

#include <tilewise/view.hpp>

#include "backends/cpu/machine.hpp"
#include "core/arithmetic.hpp"

#include <memory>
#include <string_view>
#include <unordered_map>

namespace tilewise::cpu {

/// Everything that a plan is built from. Bases are left out: a plan holds relative offsets.
class PlanKey {
 public:
  PlanKey() { add(instruction_set_id()); }

  void add(int64_t word) { words_.push_back(word); }
  void add(const View& view) {
    add(view.rank());
    for (const Axis& axis : view.axes) {
      // The sign of the first word says how many follow.
      add(axis.is_plain() ? axis.extent : ~axis.extent);
      add(axis.stride());
      if (axis.is_plain()) continue;
      add(axis.origin << 16 | axis.bits[0] << 8 | axis.bits[1]);
      add(axis.step);
      add(axis.strides[0]);
      add(axis.strides[1]);
    }
  }

  friend bool operator==(const PlanKey&, const PlanKey&) = default;

  struct Hash {
    std::size_t operator()(const PlanKey& key) const {
      return std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(key.words_.data()), key.words_.size() * sizeof(int64_t)});
    }
  };

 private:
  SmallVector<int64_t, 40> words_;
};

/// This thread's plan for `key`, made by `make()` if there is none. `Plan::footprint()` gives a
/// plan's bytes; when they add up to too many, the cache starts afresh.
template <class Plan, class Make>
std::shared_ptr<const Plan> cached_plan(const PlanKey& key, const Make& make) {
  constexpr int64_t capacity = 512 * kib;
  struct Cache {
    std::unordered_map<PlanKey, std::shared_ptr<const Plan>, PlanKey::Hash> plans;
    int64_t bytes = 0;
  };
  thread_local Cache cache;
  if (const auto found = cache.plans.find(key); found != cache.plans.end()) return found->second;
  auto plan = std::make_shared<const Plan>(make());
  const int64_t bytes = plan->footprint() + int64_t{sizeof(PlanKey) + sizeof(Plan)};
  if (cache.bytes + bytes > capacity) cache = {};
  cache.bytes += bytes;
  cache.plans.emplace(key, plan);
  return plan;
}

}  // namespace tilewise::cpu
