#include "backends/cpu/map/interpreter.hpp"

#include "backends/cpu/copy/step.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/scratch.hpp"
#include "backends/scalar_ops.hpp"
#include "core/arithmetic.hpp"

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
  explicit Interpreter(const Program& program) : program_(program) {}

  /// Whether the program runs straight from the inputs to the output, and so needs no blocks.
  bool is_direct(const Slot& out, std::span<const Slot> inputs) const {
    const Instruction& last = program_.code.back();
    return std::all_of(program_.code.begin(), &last,
                       [](const Instruction& it) { return it.opcode == Opcode::constant; }) &&
           vector_form(last) != nullptr && is_narrow_float(out.dtype) && last.result == out.dtype &&
           std::ranges::all_of(
               inputs, [](const Slot& in) { return in.is_single || is_narrow_float(in.dtype); });
  }

  /// Runs on `count` elements, a multiple of the granule, from index `first`.
  void run(const Slot& out, std::span<const Slot> inputs, int64_t first, int64_t count,
           bool streams) {
    for (std::size_t i = 0; i < inputs.size(); ++i) values_[i] = from_index(inputs[i], first);
    const Slot target = from_index(out, first);
    std::size_t value = inputs.size();
    for (const Instruction& instruction : program_.code) {
      Slot& result = values_[value];
      if (instruction.opcode == Opcode::constant) {
        result = {const_cast<std::byte*>(instruction.constant.data()), instruction.result, true};
      } else {
        const bool writes_out =
            &instruction == &program_.code.back() && instruction.result == out.dtype;
        result = writes_out ? target : Slot{buffer(spare_count + value), instruction.result};
        execute(instruction, result, count, streams && writes_out);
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
      cast_run(copies.back(), from_index(input, first), count);
    }
    const Slot result{padded[Program::most_inputs], out.dtype};
    run(result, copies, 0, map_granule, false);
    cast_run(from_index(out, first), result, count);
  }

 private:
  /// For three operands and a result that have to be cast.
  static constexpr int spare_count = 4;

  static FloatKernel vector_form(const Instruction& instruction) {
    return instruction.compute == float32 ? float_kernel(instruction.opcode) : nullptr;
  }

  static Slot from_index(Slot slot, int64_t index) {
    if (!slot.is_single) slot.data += index * itemsize(slot.dtype);
    return slot;
  }

  std::byte* buffer(std::size_t index) {
    if (registers_ == nullptr)
      registers_ = scratch<Interpreter>((spare_count + most_values) * register_bytes);
    return registers_ + index * register_bytes;
  }

  /// `slot` as `count` elements of `dtype`, in spare register `spare` if it is not that already.
  Slot spread(const Slot& slot, DType dtype, int64_t count, int spare) {
    if (slot.dtype == dtype && (!slot.is_single || count == 1)) return slot;
    const Slot copy{buffer(spare), dtype, count == 1};
    cast_run(copy, slot, slot.is_single ? 1 : count);
    if (slot.is_single) {
      if (itemsize(dtype) == 1) repeat_first<std::uint8_t>(copy.data, count);
      if (itemsize(dtype) == 4) repeat_first<std::uint32_t>(copy.data, count);
      if (itemsize(dtype) == 8) repeat_first<std::uint64_t>(copy.data, count);
    }
    return copy;
  }

  void execute(const Instruction& instruction, const Slot& result, int64_t count, bool streams) {
    const FloatKernel kernel = vector_form(instruction);
    std::array<Slot, 3> operands;
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      const Slot& value = values_[instruction.operands[i]];
      const bool readable = kernel != nullptr && !value.is_single && is_narrow_float(value.dtype);
      const int64_t needed = kernel != nullptr && value.is_single ? 1 : count;
      operands[i] = readable ? value : spread(value, instruction.operand_type(i), needed, i);
    }
    const DType computed = scalar::applied_type(instruction);
    const bool writable =
        kernel != nullptr ? is_narrow_float(result.dtype) : result.dtype == computed;
    const Slot written = writable ? result : Slot{buffer(3), computed};
    if (kernel != nullptr) {
      kernel(written, operands.data(), count, streams && writable);
    } else {
      typed_kernel(instruction.opcode, instruction.compute)(
          written.data, operands[0].data, operands[1].data, operands[2].data, count);
    }
    if (!writable) cast_run(result, written, count);
  }

  const Program& program_;
  std::byte* registers_ = nullptr;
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
  for (int64_t first = 0; first < whole; first += step) {
    interpreter.run(out, inputs, first, std::min(step, whole - first), streams);
  }
  if (whole == count) return;
  if (whole > 0 && !streams && std::ranges::count(inputs, out.data, &Slot::data) == 0) {
    interpreter.run(out, inputs, count - map_granule, map_granule, false);
  } else {
    interpreter.run_tail(out, inputs, whole, count - whole);
  }
}

}  // namespace tilewise::cpu
