#pragma once

// Ops that all processes call, in the same order. A result is a new tensor with no history, in the
// layout and on the device of this process's input. If the calls disagree, or one has a bad
// argument, all of them throw, and the next call works as ever.

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

/// Joins the processes that a launcher such as `mpiexec` has started. Without one, this process is
/// a world of one and MPI is not loaded. Every other function calls this if need be.
void init();

/// This process's number, from 0.
int64_t rank();
int64_t world_size();

/// Returns when all processes have called it.
void barrier();

/// The values of process `src`. The other inputs give only their shape and dtype.
Tensor broadcast(const Tensor& input, int64_t src = 0);

/// The inputs combined, element by element. All processes get the same bits.
Tensor all_reduce(const Tensor& input, ReduceOp op = ReduceOp::sum);

/// The inputs joined along `dim`, in which their sizes may differ.
Tensor all_gather(const Tensor& input, int64_t dim = 0);

/// This process's shard along `dim` of what `all_reduce` gives. `sizes` replaces `shard_sizes`.
Tensor reduce_scatter(const Tensor& input, int64_t dim = 0, ReduceOp op = ReduceOp::sum,
                      const std::optional<Ints>& sizes = std::nullopt);

/// Sends shard `i` along `split_dim` to process `i`, and joins what arrives along `cat_dim`, in
/// which the inputs' sizes may differ. `sizes` replaces `shard_sizes`; if the two dims are the
/// same, each process may give its own.
Tensor all_to_all(const Tensor& input, int64_t split_dim = 0, int64_t cat_dim = 0,
                  const std::optional<Ints>& sizes = std::nullopt);

/// Ends all processes of the job at once.
[[noreturn]] void abort(int status = 1);

/// For bindings to other languages, whose calls may fail before they get here.
namespace detail {

/// How many collectives this process has taken part in.
int64_t calls_joined();
/// Stands in for this process's call of a collective, so that the others throw `TypeError`.
void refuse_call(std::string_view op, const std::string& reason);

}  // namespace detail
}  // namespace tilewise::distributed
