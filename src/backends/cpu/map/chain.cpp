#include "backends/cpu/map/chain.hpp"

#include "backends/cpu/copy/step.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/cast.hpp"

#include <bitset>

namespace tilewise::cpu {
namespace {

using Kind = Link::Kind;
using Place = Link::Place;

constexpr int most_values = Program::most_inputs + Program::most_instructions;

bool is_chained(DType dtype) { return is_narrow_float(dtype) || dtype == bool_; }

Place place_of(const Slot& slot) { return {slot.data, itemsize(slot.dtype), slot.row_stride}; }

/// The step for an opcode whose operand `running` is the running value, if it has one.
std::optional<Kind> kind_of(Opcode opcode, int running) {
  const bool first = running == 0;
  switch (opcode) {
    case Opcode::neg:
      return Kind::neg;
    case Opcode::abs:
      return Kind::abs;
    case Opcode::relu:
      return Kind::relu;
    case Opcode::add:
      return Kind::add;
    case Opcode::mul:
      return Kind::mul;
    case Opcode::eq:
      return Kind::eq;
    case Opcode::ne:
      return Kind::ne;
    case Opcode::sub:
      return first ? Kind::sub : Kind::sub_from;
    case Opcode::div:
      return first ? Kind::div : Kind::div_into;
    case Opcode::lt:
      return first ? Kind::lt : Kind::gt;
    case Opcode::le:
      return first ? Kind::le : Kind::ge;
    case Opcode::maximum:
      return Kind::maximum;
    case Opcode::minimum:
      return Kind::minimum;
    case Opcode::where:
      return std::array{Kind::where, Kind::where_as_true, Kind::where_as_false}[running];
    default:
      return std::nullopt;
  }
}

class Chain {
 public:
  Chain(const Program& program, std::span<const Slot> inputs, int step)
      : program_(program), step_(step), memory_(scratch<Chain>(int64_t{most_values} * 4 * step)) {
    for (const Instruction& instruction : program.code) {
      for (int k = 0; k < operand_count(instruction.opcode); ++k)
        ++readers_[instruction.operands[k]];
    }
    for (int value = 0; value < std::ssize(inputs); ++value) add_input(value, inputs[value]);
    for (int value = program.inputs; const Instruction& instruction : program.code) {
      if (instruction.opcode == Opcode::constant) {
        add_input(value++,
                  {const_cast<std::byte*>(instruction.constant.data()), instruction.result, true});
      } else {
        add_instruction(value++, instruction);
      }
    }
  }

  void run(const Slot& out, int64_t rows, int64_t length, bool streams) {
    const DType last = program_.code.back().result;
    // The store rounds too.
    if (last == out.dtype && links_.back().kind == Kind::round && links_.back().dtype == last)
      links_.pop_back();
    take(program_.inputs + static_cast<int>(program_.code.size()) - 1);
    links_.push_back({Kind::store, out.dtype, streams, {place_of(out)}});
    run_links(links_, rows, length);
  }

 private:
  struct Value {
    Place place;
    DType dtype;
  };

  Place register_of(int value) const { return {memory_ + value * 4 * step_, 0}; }

  void add_input(int value, const Slot& slot) {
    values_[value] = {place_of(slot), slot.dtype};
    if (!slot.is_single) return;
    const float number =
        visit_dtype(slot.dtype, [&]<class T>() { return cast<float>(load<T>(slot.data)); });
    values_[value] = {register_of(value), float32};
    is_ordinary_number_[value] = number < 0 || number > 0;
    std::fill_n(reinterpret_cast<float*>(register_of(value).data), step_, number);
  }

  /// Makes `value` the running one.
  void take(int value) {
    if (running_ == value) return;
    keep_running();
    links_.push_back({Kind::load, values_[value].dtype, false, {values_[value].place}});
    running_ = value;
  }

  /// Stores the running value as float32, if an instruction has yet to read it.
  void keep_running() {
    if (running_ < 0 || readers_[running_] == 0 || values_[running_].dtype == float32) return;
    values_[running_] = {register_of(running_), float32};
    links_.push_back({Kind::store, float32, false, {register_of(running_)}});
  }

  /// Makes sure that `value` is in memory as float32.
  void widen(int value) {
    if (values_[value].dtype == float32) return;
    take(value);
    keep_running();
  }

  void add_instruction(int value, const Instruction& instruction) {
    const std::span operands(instruction.operands.data(), operand_count(instruction.opcode));
    const Opcode opcode = instruction.opcode;
    // Of equal zeros, these two give the first.
    const bool is_ordered = opcode == Opcode::maximum || opcode == Opcode::minimum;
    const auto found = std::ranges::find(operands, running_);
    const int running =
        found != operands.end() && !is_ordered ? static_cast<int>(found - operands.begin()) : 0;
    const std::optional<Kind> kind = kind_of(opcode, running);
    const bool calls = !kind && opcode != Opcode::identity;
    Link link{kind.value_or(Kind::call), float32, false, {}};
    for (int k = 0, listed = 0; k < std::ssize(operands); ++k) {
      if (k == running && !calls) continue;
      widen(operands[k]);
      link.operands[listed++] = values_[operands[k]].place;
    }
    if (is_ordered && is_ordinary_number_[operands[1]])
      link.kind = opcode == Opcode::maximum ? Kind::at_least : Kind::at_most;
    if (!calls) take(operands[running]);
    for (const int operand : operands) --readers_[operand];
    keep_running();
    if (calls) {
      link.kernel = float_kernel(opcode);
      link.result = register_of(value).data;
    }
    if (opcode != Opcode::identity) links_.push_back(link);
    if (calls) links_.push_back({Kind::load, float32, false, {register_of(value)}});
    const bool rounds = instruction.result != float32 && !gives_mask(opcode);
    if (rounds) links_.push_back({Kind::round, instruction.result, false, {}});
    values_[value] = {register_of(value), calls && !rounds ? float32 : in_registers};
    running_ = value;
  }

  /// Stands for the dtype of a value that is not in memory.
  static constexpr DType in_registers = float64;

  const Program& program_;
  int step_;
  std::byte* memory_;
  SmallVector<Link, 32> links_;
  std::array<Value, most_values> values_;
  std::array<std::uint8_t, most_values> readers_{};
  std::bitset<most_values> is_ordinary_number_;
  int running_ = -1;
};

}  // namespace

int chain_step() { return chain_vectors * vector_lanes(); }

bool is_chain(const Program& program, const Slot& out, std::span<const Slot> inputs) {
  if (chain_step() < map_granule || !is_chained(out.dtype) ||
      !std::ranges::all_of(inputs, is_chained, &Slot::dtype)) {
    return false;
  }
  int cheap = 0;
  int calls = 0;
  for (const Instruction& it : program.code) {
    if (!is_chained(it.result)) return false;
    if (it.opcode == Opcode::constant) continue;
    const bool is_logic = it.compute == bool_ && gives_mask(it.opcode) && !is_comparison(it.opcode);
    if (!(it.compute == float32 || is_logic) || float_kernel(it.opcode) == nullptr) return false;
    ++(kind_of(it.opcode, 0) ? cheap : calls);
  }
  // Long functions overlap better over a longer loop.
  return cheap >= 2 && calls <= cheap;
}

void run_as_chain(const Program& program, const Slot& out, std::span<const Slot> inputs,
                  int64_t rows, int64_t length, bool streams) {
  Chain(program, inputs, chain_step()).run(out, rows, length, streams);
}

}  // namespace tilewise::cpu
