#pragma once

// How ops hand work over to be put off and fused.

#include <tilewise/primitives.hpp>
#include <tilewise/value.hpp>

#include <functional>

namespace tilewise::fusion {

/// Whether this thread is in a `FusionScope`.
bool is_enabled();

/// `primitives::map` on `inputs` broadcast to `output`, joined with the work that they wait for.
/// If `output` is new, it is put off in turn. If not, no input overlaps it but by being it.
void map(const Tensor& output, bool is_new, const Program& program,
         std::span<const Tensor* const> inputs);

/// An op that fills `output`, and then does the elementwise work that has been joined to it.
using Producer = std::function<void(const Tensor& output, const primitives::Continuation& then)>;

/// Whether an op costs little more than reading its result, and so may be run twice.
enum class Cost : std::uint8_t { low, high };

/// Returns false if the op cannot be put off.
bool defer(const Tensor& output, std::initializer_list<Value> inputs, Cost cost, Producer producer);

/// Runs `producer`, now or later. It holds what it reads by value, and `inputs` lists that.
template <class Job>
void produce(const Tensor& output, std::initializer_list<Value> inputs, Cost cost,
             const Job& producer) {
  if (!is_enabled() || !defer(output, inputs, cost, producer)) producer(output, {});
}

}  // namespace tilewise::fusion
