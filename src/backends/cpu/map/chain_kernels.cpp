// The loop that follows a chain.

#include "backends/cpu/map/chain.hpp"
#include "backends/scalar_ops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/map/chain_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/map/float_ops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

using namespace floats;

void follow_links(std::span<const Link> links, int64_t row, int64_t length) {
  using enum Link::Kind;
  constexpr int64_t half = group * float_lanes;
  static_assert(chain_vectors == 2 * group);
  for (int64_t done = 0; done < length; done += 2 * half) {
    const int64_t first = std::min(done, length - 2 * half);
    Group low{};
    Group high{};
    for (const Link& link : links) {
      const auto at = [&](int k) {
        const Link::Place& place = link.operands[k];
        return place.data + row * place.row_stride + first * place.advance;
      };
      // `formula(running, operand)`, where `operand(k)` loads the same lanes of an operand.
      const auto update = [&](const auto& formula) TILEWISE_LAMBDA {
        const std::byte* const operands[]{at(0), at(1)};
        unrolled<2 * group>([&](int i) TILEWISE_LAMBDA {
          V& value = (i < group ? low : high).parts[i % group];
          value = formula(value, [&](int k) TILEWISE_LAMBDA {
            return load_vector(Floats(), operands[k] + i * sizeof(V));
          });
        });
      };
      const auto apply = [&]<Opcode op, bool turned = false>() TILEWISE_LAMBDA {
        update([](V x, const auto& operand) TILEWISE_LAMBDA {
          if constexpr (operand_count(op) == 1) return evaluate_part<op>(x, x);
          return turned ? evaluate_part<op>(operand(0), x) : evaluate_part<op>(x, operand(0));
        });
      };
      switch (link.kind) {
        case load: {
          const Reader<true> reader({at(0), link.dtype});
          reader.read(0, low.parts);
          reader.read(half, high.parts);
          break;
        }
        case store:
          write<true>(at(0), link.dtype, 0, low.parts, link.streams);
          write<true>(at(0), link.dtype, half, high.parts, link.streams);
          break;
        case round:
          if (link.dtype == bfloat16) {
            update([](V x, const auto&) TILEWISE_LAMBDA {
              return widen<BFloat16>(Floats(), narrow<BFloat16>(Floats(), x));
            });
          } else if (link.dtype == float16) {
            update([](V x, const auto&) TILEWISE_LAMBDA {
              return widen<Float16>(Floats(), narrow<Float16>(Floats(), x));
            });
          } else {
            update([](V x, const auto&)
                       TILEWISE_LAMBDA { return evaluate_part<Opcode::ne>(x, splat(0)); });
          }
          break;
        case call: {
          const Slot operands[]{{at(0)}, {at(1)}};
          link.kernel({link.result}, operands, 2 * half, false);
          low = high = Group{};
          break;
        }
        case neg:
          apply.template operator()<Opcode::neg>();
          break;
        case abs:
          apply.template operator()<Opcode::abs>();
          break;
        case relu:
          apply.template operator()<Opcode::relu>();
          break;
        case add:
          apply.template operator()<Opcode::add>();
          break;
        case sub:
          apply.template operator()<Opcode::sub>();
          break;
        case mul:
          apply.template operator()<Opcode::mul>();
          break;
        case div:
          apply.template operator()<Opcode::div>();
          break;
        case maximum:
          apply.template operator()<Opcode::maximum>();
          break;
        case minimum:
          apply.template operator()<Opcode::minimum>();
          break;
        case eq:
          apply.template operator()<Opcode::eq>();
          break;
        case ne:
          apply.template operator()<Opcode::ne>();
          break;
        case lt:
          apply.template operator()<Opcode::lt>();
          break;
        case le:
          apply.template operator()<Opcode::le>();
          break;
        case sub_from:
          apply.template operator()<Opcode::sub, true>();
          break;
        case div_into:
          apply.template operator()<Opcode::div, true>();
          break;
        case gt:
          apply.template operator()<Opcode::lt, true>();
          break;
        case ge:
          apply.template operator()<Opcode::le, true>();
          break;
        case at_least:
          update([](V x, const auto& operand) TILEWISE_LAMBDA {
            return HWY_ARCH_X86 ? hn::Max(operand(0), x)
                                : evaluate_part<Opcode::maximum>(x, operand(0));
          });
          break;
        case at_most:
          update([](V x, const auto& operand) TILEWISE_LAMBDA {
            return HWY_ARCH_X86 ? hn::Min(operand(0), x)
                                : evaluate_part<Opcode::minimum>(x, operand(0));
          });
          break;
        case where:
          update([](V x, const auto& operand)
                     TILEWISE_LAMBDA { return chosen(x, operand(0), operand(1)); });
          break;
        case where_as_true:
          update([](V x, const auto& operand)
                     TILEWISE_LAMBDA { return chosen(operand(0), x, operand(1)); });
          break;
        case where_as_false:
          update([](V x, const auto& operand)
                     TILEWISE_LAMBDA { return chosen(operand(0), operand(1), x); });
          break;
      }
    }
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(follow_links);

void run_links(std::span<const Link> links, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) HWY_DYNAMIC_DISPATCH(follow_links)(links, row, length);
}

}  // namespace tilewise::cpu
#endif
