#pragma once

// A float32 program as steps on one running value, which stays in registers. A cheap step then
// costs a quarter of a loop of its own, and memory is read and written all the while.

#include "backends/cpu/map/kernels.hpp"

#include <span>

namespace tilewise::cpu {

/// The running value has this many vectors.
inline constexpr int chain_vectors = 8;

struct Link {
  enum class Kind : std::uint8_t {
    load,
    store,
    /// To `dtype`, and back.
    round,
    /// `kernel`, from `operands` to `result`. The running value is lost.
    call,
    // The running value is the first operand, unless the name says otherwise.
    neg,
    abs,
    relu,
    add,
    sub,
    mul,
    div,
    maximum,
    minimum,
    eq,
    ne,
    lt,
    le,
    sub_from,
    div_into,
    gt,
    ge,
    /// `maximum` and `minimum`, for an operand that is neither NaN nor 0.
    at_least,
    at_most,
    where,
    where_as_true,
    where_as_false,
  };

  /// Element `i` of a row is `i * advance` after its start. Values in between do not advance.
  struct Place {
    std::byte* data;
    int advance;
    std::int32_t row_stride = 0;
  };

  Kind kind;
  /// Of `operands[0]`, for `load` and `store`. All else in memory is float32.
  DType dtype;
  bool streams;
  std::array<Place, 2> operands;
  FloatKernel kernel;
  std::byte* result;
};

/// The elements of the running value.
int chain_step();

/// Runs on rows of at least one step. If they end inside a step, the last two steps overlap.
void run_links(std::span<const Link> links, int64_t rows, int64_t length);

/// False if the program has integers or float64, or would gain nothing.
bool is_chain(const Program& program, const Slot& out, std::span<const Slot> inputs);
/// `run_links` for such a program.
void run_as_chain(const Program& program, const Slot& out, std::span<const Slot> inputs,
                  int64_t rows, int64_t length, bool streams);

}  // namespace tilewise::cpu
