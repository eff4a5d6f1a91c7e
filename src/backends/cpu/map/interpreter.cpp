#include "backends/cpu/map/interpreter.hpp"

#include "backends/cpu/copy/step.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/map/chain.hpp"
#include "backends/cpu/scratch.hpp"
#include "backends/scalar_ops.hpp"
#include "core/arithmetic.hpp"

#include <bitset>

namespace tilewise::cpu {
namespace {

constexpr int64_t block = 512;
/// The extra lines keep a register's loads from waiting for stores to the same place in the next.
constexpr int64_t register_bytes = block * 8 + 5 * cache_line;
constexpr int most_values = Program::most_inputs + Program::most_instructions;

void cast_run(const Slot& to, const Slot& from, int64_t count) {
  if (to.dtype == from.dtype) {
    std::memmove(to.data, from.data, count * itemsize(to.dtype));
  } else {
    converter(to.dtype, from.dtype)(to.data, from.data, count);
  }
}

template <class T>
void repeat_first(std::byte* data, int64_t count) {
  std::fill_n(reinterpret_cast<T*>(data), count, load<T>(data));
}

class Interpreter {
 public:
  /// Only a direct program may have several rows.
  explicit Interpreter(const Program& program, int64_t rows = 1) : program_(program), rows_(rows) {}

  /// Whether the program runs straight from the inputs to the output, and so needs no blocks.
  bool is_direct(const Slot& out, std::span<const Slot> inputs) const {
    const Instruction& last = program_.code.back();
    const auto is_constant = [](const Instruction& it) { return it.opcode == Opcode::constant; };
    if (!std::all_of(program_.code.begin(), &last, is_constant) || last.result != out.dtype)
      return false;
    if (last.compute == float32 && float_kernel(last.opcode) != nullptr) {
      const auto suits = [&](const Slot& slot) {
        return slot.is_single || takes(last, slot.dtype);
      };
      return suits(out) && std::ranges::all_of(inputs, suits);
    }
    const auto is_plain = [&](const Slot& slot) {
      return !slot.is_single && slot.dtype == last.compute;
    };
    return program_.code.size() == 1 && last.opcode != Opcode::where && !is_constant(last) &&
           scalar::applied_type(last) == out.dtype && std::ranges::all_of(inputs, is_plain);
  }

  /// Runs on `count` elements, a multiple of the granule, from index `first`.
  void run(const Slot& out, std::span<const Slot> inputs, int64_t first, int64_t count,
           bool streams) {
    for (std::size_t i = 0; i < inputs.size(); ++i) values_[i] = inputs[i].from(first);
    const Slot target = out.from(first);
    std::size_t value = inputs.size();
    for (const Instruction& instruction : program_.code) {
      Slot& result = values_[value];
      if (instruction.opcode == Opcode::constant) {
        result = {const_cast<std::byte*>(instruction.constant.data()), instruction.result, true};
      } else {
        const bool writes_out =
            &instruction == &program_.code.back() && instruction.result == out.dtype;
        const FloatKernel kernel = vector_form(instruction);
        // Until it is stored, a mask stays as wide as the floats that it is about.
        const bool stays_wide =
            kernel != nullptr && gives_mask(instruction.opcode) && instruction.result == bool_;
        result = writes_out
                     ? target
                     : Slot{buffer(spare_count + value), stays_wide ? float32 : instruction.result};
        execute(instruction, kernel, result, count, streams && writes_out);
      }
      ++value;
    }
    if (values_[value - 1].data != target.data) cast_run(target, values_[value - 1], count);
  }

  /// Runs on fewer elements than a granule, through padded copies.
  void run_tail(const Slot& out, std::span<const Slot> inputs, int64_t first, int64_t count) {
    alignas(cache_line) std::byte padded[Program::most_inputs + 1][map_granule * 8];
    SmallVector<Slot, Program::most_inputs> copies;
    for (const Slot& input : inputs) {
      copies.push_back(input.is_single ? input : Slot{padded[copies.size()], input.dtype});
      if (input.is_single) continue;
      std::memset(copies.back().data, 0, map_granule * itemsize(input.dtype));
      cast_run(copies.back(), input.from(first), count);
    }
    const Slot result{padded[Program::most_inputs], out.dtype};
    run(result, copies, 0, map_granule, false);
    cast_run(out.from(first), result, count);
  }

 private:
  /// For three operands and a result that have to be cast.
  static constexpr int spare_count = 4;

  FloatKernel vector_form(const Instruction& instruction) const {
    const bool is_logic_on_floats = instruction.compute == bool_ &&
                                    gives_mask(instruction.opcode) &&
                                    !is_comparison(instruction.opcode) &&
                                    is_narrow_float(values_[instruction.operands[0]].dtype);
    return instruction.compute == float32 || is_logic_on_floats ? float_kernel(instruction.opcode)
                                                                : nullptr;
  }

  /// Whether the vector form reads and writes `dtype` itself.
  static bool takes(const Instruction& instruction, DType dtype) {
    return is_narrow_float(dtype) || (dtype == bool_ && handles_bools(instruction.opcode));
  }

  std::byte* buffer(std::size_t index) {
    if (registers_ == nullptr)
      registers_ = scratch<Interpreter>((spare_count + most_values) * register_bytes);
    return registers_ + index * register_bytes;
  }

  /// `slot` as `dtype`, in spare register `spare` if it is not that already.
  Slot as(const Slot& slot, DType dtype, int64_t count, int spare) {
    if (slot.dtype == dtype) return slot;
    const Slot copy{buffer(spare), dtype, slot.is_single};
    cast_run(copy, slot, slot.is_single ? 1 : count);
    return copy;
  }

  /// A single value as `count` elements. Its own register is free, and keeps them for later blocks,
  /// none of which is longer than the first.
  Slot spread(std::size_t value, DType dtype, int64_t count, int spare) {
    const bool is_taken = is_spread_[value];
    if (is_taken && spread_types_[value] == dtype) return {buffer(spare_count + value), dtype};
    const Slot copy{buffer(is_taken ? spare : spare_count + value), dtype};
    if (!is_taken) spread_types_[value] = dtype;
    is_spread_[value] = true;
    cast_run(copy, values_[value], 1);
    if (itemsize(dtype) == 1) repeat_first<std::uint8_t>(copy.data, count);
    if (itemsize(dtype) == 4) repeat_first<std::uint32_t>(copy.data, count);
    if (itemsize(dtype) == 8) repeat_first<std::uint64_t>(copy.data, count);
    return copy;
  }

  void execute(const Instruction& instruction, FloatKernel kernel, const Slot& result,
               int64_t count, bool streams) {
    std::array<Slot, 3> operands;
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      const Slot& value = values_[instruction.operands[i]];
      const DType dtype = instruction.operand_type(i);
      if (kernel == nullptr && value.is_single) {
        operands[i] = spread(instruction.operands[i], dtype, count, i);
      } else {
        const bool readable =
            kernel != nullptr && !value.is_single && takes(instruction, value.dtype);
        operands[i] = readable ? value : as(value, dtype, count, i);
      }
    }
    const DType computed = kernel != nullptr ? float32 : scalar::applied_type(instruction);
    const bool writable =
        kernel != nullptr ? takes(instruction, result.dtype) : result.dtype == computed;
    const Slot written = writable ? result : Slot{buffer(3), computed};
    const TypedKernel typed =
        kernel != nullptr ? nullptr : typed_kernel(instruction.opcode, instruction.compute);
    const auto apply = [&](const Slot& to, const std::array<Slot, 3>& from, int64_t length) {
      kernel != nullptr ? kernel(to, from.data(), length, streams && writable)
                        : typed(to.data, from[0].data, from[1].data, from[2].data, length);
    };
    if (rows_ == 1 && count % map_granule == 0) {
      apply(written, operands, count);
    } else {
      apply_to_rows(apply, written, operands, operand_count(instruction.opcode), count);
    }
    if (!writable) cast_run(result, written, count);
  }

  template <class Apply>
  void apply_to_rows(const Apply& apply, Slot out, std::array<Slot, 3> operands, int used,
                     int64_t length) const {
    const int64_t whole = length / map_granule * map_granule;
    Slot out_end = out.from(length - map_granule);
    std::array<Slot, 3> ends;
    for (int i = 0; i < used; ++i) ends[i] = operands[i].from(length - map_granule);
    for (int64_t row = 0; row < rows_; ++row) {
      apply(out, operands, whole);
      if (whole < length) apply(out_end, ends, map_granule);
      for (Slot* slot : {&out, &out_end}) slot->data += slot->row_stride;
      for (int i = 0; i < used; ++i) {
        for (Slot* slot : {&operands[i], &ends[i]}) slot->data += slot->row_stride;
      }
    }
  }

  const Program& program_;
  int64_t rows_;
  std::byte* registers_ = nullptr;
  std::bitset<most_values> is_spread_;
  std::array<DType, most_values> spread_types_{};
  union {
    Slot values_[most_values];  // In a union, so that a small call does not pay to clear them.
  };
};

}  // namespace

void interpret(const Program& program, const Slot& out, std::span<const Slot> inputs, int64_t count,
               bool streams) {
  Interpreter interpreter(program);
  streams = streams && reinterpret_cast<std::uintptr_t>(out.data) % cache_line == 0;
  const int64_t whole = count / map_granule * map_granule;
  const int64_t step = whole > block && interpreter.is_direct(out, inputs) ? whole : block;
  int64_t first = 0;
  // A chain takes a while to set up.
  if (whole >= block && is_chain(program, out, inputs)) {
    first = whole - whole % chain_step();
    run_as_chain(program, out, inputs, 1, first, streams);
  }
  for (; first < whole; first += step)
    interpreter.run(out, inputs, first, std::min(step, whole - first), streams);
  if (whole == count) return;
  if (whole > 0 && !streams && std::ranges::count(inputs, out.data, &Slot::data) == 0) {
    interpreter.run(out, inputs, count - map_granule, map_granule, false);
  } else {
    interpreter.run_tail(out, inputs, whole, count - whole);
  }
}

int64_t row_granule(const Program& program, const Slot& out, std::span<const Slot> inputs) {
  if (Interpreter(program).is_direct(out, inputs)) return map_granule;
  return is_chain(program, out, inputs) ? chain_step() : 0;
}

void interpret_rows(const Program& program, const Slot& out, std::span<const Slot> inputs,
                    int64_t rows, int64_t length, bool streams) {
  const auto address = reinterpret_cast<std::uintptr_t>(out.data);
  streams = streams && (address | out.row_stride) % cache_line == 0 && length % chain_step() == 0;
  Interpreter interpreter(program, rows);
  if (interpreter.is_direct(out, inputs)) {
    interpreter.run(out, inputs, 0, length, streams);
  } else {
    run_as_chain(program, out, inputs, rows, length, streams);
  }
}

}  // namespace tilewise::cpu
