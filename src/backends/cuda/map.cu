// Interprets a program. Each thread keeps its values in shared memory, which unlike registers can
// be indexed, and the cost of choosing a step is spread over its lanes.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/overrides.hpp"
#include "backends/cuda/steps.hpp"
#include "backends/scalar_ops.hpp"

namespace tilewise::cuda {
namespace {

constexpr int most_operands = Program::most_inputs + 1;

/// Neighbouring threads have neighbouring cells, and so different banks.
struct Slots {
  __device__ std::byte* at(int slot, int lane) const {
    return own + (slot * lane_count + lane) * pitch;
  }

  std::byte* own;
  int pitch;
};

template <class T>
using Held = ElementType<held_type(dtype_of<T>())>;

template <class Visitor>
__device__ void visit_held(DType dtype, const Visitor& visitor) {
  visit_dtype(dtype, [&]<class T>() {
    if constexpr (std::is_same_v<T, Held<T>>) visitor.template operator()<T>();
  });
}

/// Finds the opcode among those from `Low` to before `High` by halving.
template <class T, int Low = 0, int High = opcode_count>
__device__ void apply(const Step& step, const Slots& slots, int lanes) {
  constexpr int middle = (Low + High) / 2;
  if constexpr (High - Low > 1) {
    static_cast<int>(step.opcode) < middle ? apply<T, Low, middle>(step, slots, lanes)
                                           : apply<T, middle, High>(step, slots, lanes);
  } else if constexpr (scalar::supports<T>(static_cast<Opcode>(Low))) {
#pragma unroll 1
    for (int i = 0; i < lanes; ++i) {
      scalar::apply<static_cast<Opcode>(Low), T>(
          slots.at(step.target, i), slots.at(step.sources[0], i), slots.at(step.sources[1], i),
          slots.at(step.sources[2], i), 0);
    }
  }
}

template <class From>
__device__ void round_to(const Step& step, const Slots& slots, int lanes) {
  visit_dtype(step.rounded, [&]<class To>() {
#pragma unroll 1
    for (int i = 0; i < lanes; ++i)
      store(slots.at(step.target, i),
            cast<Held<To>>(cast<To>(load<From>(slots.at(step.sources[0], i)))));
  });
}

template <class T>
__device__ void load_slot(const Span& span, const Slots& slots, int slot) {
  const Lanes<Held<T>> values = read_as<T, Held<T>>(span);
#pragma unroll
  for (int i = 0; i < lane_count; ++i) store(slots.at(slot, i), values[i]);
}

template <class T>
__device__ void store_slot(const Span& span, const Slots& slots, int slot) {
  Lanes<Held<T>> values;
#pragma unroll
  for (int i = 0; i < lane_count; ++i)
    values[i] = load<Held<T>>(slots.at(slot, i < span.count ? i : 0));
  write_as<T>(span, values);
}

__global__ void interpret(const __grid_constant__ Walk<most_operands> walk,
                          const __grid_constant__ Buffers<most_operands> buffers,
                          const __grid_constant__ Steps plan) {
  const uint32_t unit = thread_number();
  if (unit >= walk.count()) return;
  const Slots slots{shared_memory() + threadIdx.x * plan.cell,
                    static_cast<int>(blockDim.x) * plan.cell};
  const int lanes = walk.lanes(unit);
  for (int i = 0; i < plan.count; ++i) {
    const Step step = plan.steps[i];
    if (step.kind == Step::Kind::load) {
      const Span span = buffers.at(step.sources[0], walk, unit);
      visit_dtype(span.dtype, [&]<class T>() { load_slot<T>(span, slots, step.target); });
    } else if (step.kind == Step::Kind::constant) {
      const std::uint64_t bits = plan.constants[step.sources[0]];
      for (int lane = 0; lane < lanes; ++lane) {
        std::byte* const cell = slots.at(step.target, lane);
        plan.cell == 8 ? store(cell, bits) : store(cell, static_cast<uint32_t>(bits));
      }
    } else {
      visit_held(step.type, [&]<class T>() {
        step.kind == Step::Kind::round ? round_to<T>(step, slots, lanes)
                                       : apply<T>(step, slots, lanes);
      });
    }
  }
  const Span span = buffers.at(0, walk, unit);
  visit_dtype(span.dtype, [&]<class T>() { store_slot<T>(span, slots, plan.result); });
}

}  // namespace

bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  const Steps plan(program, dst.dtype, inputs);
  SmallVector<const Operand*, most_operands> operands{&dst};
  for (const Operand& input : inputs) operands.push_back(&input);
  const int thread_bytes = plan.slots * lane_count * plan.cell;
  const int threads =
      std::bit_floor<unsigned>(std::min(most_threads / 2, most_shared_bytes / thread_bytes));
  for_each_part(views_of(operands), Unit::lanes, Walk<most_operands>::most_dims,
                [&](const JointViews& part) {
                  const Walk<most_operands> walk(part, Unit::lanes);
                  Grid grid = Grid::covering(dst.device(), walk.count(), threads);
                  grid.shared_bytes = grid.threads * thread_bytes;
                  launch(grid, interpret, walk, Buffers<most_operands>(operands), plan);
                });
  return true;
}

void fill_with_zeros(const Operand& dst) { cuda::map(dst, {.code = {Instruction{}}}, {}); }

}  // namespace tilewise::cuda
