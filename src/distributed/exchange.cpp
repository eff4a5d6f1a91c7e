#include "distributed/exchange.hpp"

#include <tilewise/distributed/collectives.hpp>
#include <tilewise/ops/views.hpp>

#include "core/arithmetic.hpp"
#include "distributed/fold.hpp"
#include "distributed/world.hpp"
#include "layout/parts.hpp"
#include "ops/support.hpp"

namespace tilewise::distributed {
namespace {

/// A round is packed, sent and read again while it is in the cache, but each message has its cost.
int64_t part_bytes() {
  return std::max(2 * mib / std::max<int64_t>(world_size() - 1, 1), 256 * kib);
}

/// MPI's broadcast is a pipeline, which needs long messages.
constexpr int64_t broadcast_part_bytes = 16 * mib;

/// A tensor in parts that depend on its shape and dtype alone, so that both ends cut alike.
class Message {
 public:
  Message(const Tensor& whole, int64_t bytes)
      : whole_(whole),
        parts_(whole.numel() > 0 ? dense_view(whole.shape().sizes()) : View{}, 0,
               bytes / itemsize(whole.dtype())) {}

  int64_t count() const { return whole_.numel() > 0 ? parts_.count() : 0; }
  Tensor part(int64_t index) const { return whole_.with_view(parts_.of(whole_.view(), index)); }

 private:
  Tensor whole_;
  Parts parts_;
};

Tensor new_run(const Tensor& like) {
  return new_tensor("exchange", like.shape().sizes(), like.dtype(), Layout::row_major(),
                    Device::cpu());
}

/// Where the bytes of `part` are while they travel: in place, if they lie in the right order.
Tensor run_for(const Tensor& part) { return is_one_run(part.view()) ? part : new_run(part); }

void copy_unless_same(const Tensor& dst, const Tensor& src) {
  if (dst.numel() > 0 && !is_same_elements(dst, src)) transfer(dst, src);
}

Tensor packed(const Tensor& part) {
  Tensor run = run_for(part);
  copy_unless_same(run, part);
  return run;
}

Bytes bytes_of(const Tensor& run) {
  return {static_cast<std::byte*>(run.data()),
          static_cast<std::size_t>(run.numel() * itemsize(run.dtype()))};
}

/// `run` as one dim, cut into a shard for each process.
Tensors shards_of(const Tensor& run) {
  View flat = dense_view(Ints{run.numel()});
  flat.base = run.view().base;
  return split(run.with_view(flat), shard_sizes(run.numel(), world_size()));
}

/// Round `i` carries part `i` of each message that has one.
class Rounds {
 public:
  Rounds(const Tensors& outgoing, int64_t incoming_parts) : count_(incoming_parts) {
    for (const Tensor& tensor : outgoing)
      count_ = std::max(count_, outgoing_.emplace_back(tensor, part_bytes()).count());
  }

  int64_t count() const { return count_; }

  /// Sends this round's parts to the other processes, and receives into `incoming`.
  void run(int64_t round, std::span<const Bytes> incoming) const {
    Tensors runs;
    std::vector<Bytes> outgoing(outgoing_.size());
    OptionalTensor last;
    for (int64_t peer = 0; peer < world_size(); ++peer) {
      if (peer == rank() || round >= outgoing_[peer].count()) continue;
      const Tensor part = outgoing_[peer].part(round);
      if (!last || !is_same_elements(*last, part)) runs.push_back(packed(part));
      outgoing[peer] = bytes_of(runs.back());
      last = part;
    }
    transport().exchange(outgoing, incoming);
  }

 private:
  std::vector<Message> outgoing_;
  int64_t count_;
};

}  // namespace

void exchange_and_place(const Tensors& outgoing, const Tensors& incoming) {
  copy_unless_same(incoming[rank()], outgoing[rank()]);
  if (world_size() == 1) return;
  std::vector<Message> messages;
  int64_t most_parts = 0;
  for (const Tensor& tensor : incoming)
    most_parts = std::max(most_parts, messages.emplace_back(tensor, part_bytes()).count());
  const Rounds rounds(outgoing, most_parts);
  for (int64_t round = 0; round < rounds.count(); ++round) {
    std::vector<std::pair<Tensor, Tensor>> arrivals;
    std::vector<Bytes> places(messages.size());
    for (int64_t peer = 0; peer < world_size(); ++peer) {
      if (peer == rank() || round >= messages[peer].count()) continue;
      const Tensor part = messages[peer].part(round);
      places[peer] = bytes_of(arrivals.emplace_back(part, run_for(part)).second);
    }
    rounds.run(round, places);
    for (const auto& [part, run] : arrivals) copy_unless_same(part, run);
  }
}

void exchange_and_fold(const Tensors& outgoing, const Tensor& result, ReduceOp op) {
  const Message own(outgoing[rank()], part_bytes());
  const Message folded(result, part_bytes());
  const Rounds rounds(outgoing, folded.count());
  for (int64_t round = 0; round < rounds.count(); ++round) {
    Tensors terms;
    std::vector<Bytes> places(outgoing.size());
    for (int64_t peer = 0; peer < world_size() && round < own.count(); ++peer) {
      const Tensor part = own.part(round);
      terms.push_back(peer == rank() ? part : new_run(part));
      if (peer != rank()) places[peer] = bytes_of(terms.back());
    }
    rounds.run(round, places);
    if (!terms.empty()) fold(folded.part(round), terms, op);
  }
}

// Each element is folded by one process, which is why all get the same bits.
void fold_everywhere(const Tensor& input, const Tensor& result, ReduceOp op) {
  const Message terms(input, part_bytes() * world_size());
  const Message results(result, part_bytes() * world_size());
  for (int64_t i = 0; i < terms.count(); ++i) {
    const Tensor part = results.part(i);
    const Tensor run = run_for(part);
    const Tensors shards = shards_of(run);
    exchange_and_fold(shards_of(packed(terms.part(i))), shards[rank()], op);
    exchange_and_place(Tensors(shards.size(), shards[rank()]), shards);
    copy_unless_same(part, run);
  }
}

void spread(const Tensor& input, const Tensor& result, int64_t src) {
  const Message sources(input, broadcast_part_bytes);
  const Message results(result, broadcast_part_bytes);
  for (int64_t i = 0; i < results.count(); ++i) {
    const Tensor part = results.part(i);
    const Tensor run = rank() == src ? packed(sources.part(i)) : run_for(part);
    transport().broadcast(bytes_of(run), src);
    copy_unless_same(part, run);
  }
}

}  // namespace tilewise::distributed
