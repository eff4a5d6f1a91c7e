#include "backends/cpu/overrides.hpp"
#include "backends/series.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/generate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

void write_numbers(std::byte* out, DType dtype, const primitives::Series& series, int64_t first,
                   int64_t count) {
  series::write(out, dtype, series, first, count);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(write_numbers);

void write_series(std::byte* out, DType dtype, const primitives::Series& series, int64_t first,
                  int64_t count) {
  HWY_DYNAMIC_DISPATCH(write_numbers)(out, dtype, series, first, count);
}

bool generate(const Operand& dst, const primitives::Series& series, int64_t first) {
  constexpr int64_t block = 1024;
  const int64_t count = dst.view.volume();
  const int64_t size = itemsize(dst.dtype);
  using enum primitives::Series::Kind;
  const int64_t cost = series.kind == linear ? 1 : (series.kind == dropout ? 6 : 16);
  parallel_for(ceil_div(count, block), count * size * cost, [&](int64_t begin, int64_t end) {
    write_series(dst.base() + begin * block * size, dst.dtype, series, first + begin * block,
                 std::min(count, end * block) - begin * block);
  });
  return true;
}

}  // namespace tilewise::cpu
#endif
