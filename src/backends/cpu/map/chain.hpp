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

  /// Element `i` of the whole run is at `data + i * advance`. Values in between do not advance.
  struct Place {
    std::byte* data;
    int advance;
  };

  Kind kind;
  /// Of `operands[0]`, for `load` and `store`. All else in memory is float32.
  DType dtype;
  bool streams;
  std::array<Place, 2> operands;
  FloatKernel kernel;
  std::byte* result;
};

/// Runs on `count` elements, a multiple of `chain_vectors` vectors.
void run_links(std::span<const Link> links, int64_t count);

/// Runs the program on as many of the first elements as make whole steps, and returns how many.
/// That is none if it has integers or float64, or would gain nothing.
int64_t run_as_chain(const Program& program, const Slot& out, std::span<const Slot> inputs,
                     int64_t count, bool streams);

}  // namespace tilewise::cpu
