// A result that is put off is an ordinary tensor whose storage holds the work. An elementwise op
// takes the work of its inputs into its own program, so a chain is always flat, and an
// intermediate that nothing else reads is never computed by itself.

#include "fusion/fusion.hpp"

#include <tilewise/autodiff.hpp>
#include <tilewise/backend.hpp>
#include <tilewise/fusion.hpp>

#include "fusion/chain.hpp"
#include "layout/algebra.hpp"

#include <deque>
#include <utility>

namespace tilewise {
namespace fusion {
namespace {

using primitives::Operand;

/// Work holds its inputs, so only so much of it may wait.
constexpr std::size_t most_waiting = 64;

thread_local int open_scopes = 0;
thread_local bool suspended = false;
thread_local std::deque<std::weak_ptr<Storage>> waiting;

class Work : public Deferred {
 public:
  explicit Work(const Tensor& output)
      : backend_(active_backend()),
        dtype_(output.dtype()),
        layout_(output.layout()),
        view_(output.view()) {}

  void run(std::byte* data, std::size_t bytes, Device device) const final {
    const BackendScope scope(backend_.name());
    const NoGrad no_grad;
    const Suspension suspension;
    // The storage itself is locked until this is done.
    fill(Tensor::unchecked(
        std::make_shared<Storage>(data, bytes, Access::exclusive, nullptr, device), dtype_, layout_,
        view_));
  }

  /// Whether other work that reads `source` may do this work itself.
  bool can_join(const Source& source) const {
    return source.dtype == dtype_ && &backend_ == &active_backend();
  }
  const View& view() const { return view_; }

  /// Set once other work reads this. It then runs only if something asks for its elements.
  mutable std::atomic<bool> is_intermediate = false;

 private:
  struct Suspension {
    ~Suspension() { suspended = before; }
    bool before = std::exchange(suspended, true);
  };

  virtual void fill(const Tensor& output) const = 0;

  const Backend& backend_;
  DType dtype_;
  Layout layout_;
  View view_;
};

template <class Kind>
std::shared_ptr<const Kind> work_of(const Storage& storage) {
  return std::dynamic_pointer_cast<const Kind>(storage.deferred());
}

class Head final : public Work {
 public:
  Head(const Tensor& output, Cost cost, Producer producer)
      : Work(output), cost(cost), producer(std::move(producer)) {}

  const Cost cost;
  const Producer producer;

 private:
  void fill(const Tensor& output) const override { producer(output, {}); }
};

std::vector<Operand> operands_of(std::span<const Source> sources) {
  std::vector<Operand> operands;
  operands.reserve(sources.size());
  for (const Source& source : sources) operands.push_back(source.operand());
  return operands;
}

/// Runs a chain, as the continuation of an op that it waits for if that can write to `output`.
void run_chain(const Tensor& output, bool is_new, const Chain& chain) {
  for (std::size_t i = 0; is_new && i < chain.sources.size(); ++i) {
    const Source& source = chain.sources[i];
    const auto head = work_of<Head>(*source.storage);
    const auto readers = std::ranges::count(chain.sources, source.storage, &Source::storage);
    if (!head || !head->can_join(source) || readers > 1 || source.dtype != output.dtype() ||
        source.storage->device() != output.device() || source.view != head->view() ||
        source.view != output.view() ||
        (head->cost == Cost::high && source.storage.use_count() > 1)) {
      continue;
    }
    Chain rest = chain;
    rest.move_to_front(i);
    head->producer(output, {&rest.program, operands_of(std::span(rest.sources).subspan(1))});
    return;
  }
  Operand result(output);
  result.may_write_padding = is_new;
  primitives::map(result, chain.program, operands_of(chain.sources));
}

class Elementwise final : public Work {
 public:
  Elementwise(const Tensor& output, Chain chain) : Work(output), chain(std::move(chain)) {}

  const Chain chain;

 private:
  void fill(const Tensor& output) const override { run_chain(output, true, chain); }
};

/// Takes in the work that the chain's inputs wait for, as far as it fits one program.
void join_inputs(Chain& chain) {
  for (std::size_t i = 0; i < chain.sources.size();) {
    const Source& source = chain.sources[i];
    const auto work = work_of<Elementwise>(*source.storage);
    std::optional<Chain> joined;
    // A broadcast input would be computed again for each use of an element.
    if (work && work->can_join(source) && without_repeats(source.view) == source.view) {
      const std::optional<Chain> inner = work->chain.for_part(work->view(), source.view);
      if (inner) joined = chain.joined(i, *inner);
    }
    if (joined) {
      work->is_intermediate = true;
      chain = std::move(*joined);
      i = 0;
      continue;
    }
    if (work) source.storage->settle();
    if (const auto head = work_of<Head>(*source.storage)) head->is_intermediate = true;
    ++i;
  }
}

void put_off(const Tensor& output, std::shared_ptr<const Work> work) {
  output.storage()->defer(std::move(work));
  waiting.push_back(output.storage());
  if (waiting.size() <= most_waiting) return;
  const std::shared_ptr<Storage> oldest = waiting.front().lock();
  waiting.pop_front();
  if (oldest) oldest->settle();
}

void run_ends_of_chains() {
  for (const std::weak_ptr<Storage>& entry : std::exchange(waiting, {})) {
    const std::shared_ptr<Storage> storage = entry.lock();
    const auto work = storage ? work_of<Work>(*storage) : nullptr;
    if (work && !work->is_intermediate) storage->settle();
  }
}

}  // namespace

bool is_enabled() { return open_scopes > 0 && !suspended; }

void map(const Tensor& output, bool is_new, const Program& program,
         std::span<const Tensor* const> inputs) {
  if (output.numel() == 0) return;
  Chain chain{.program = program};
  for (const Tensor* input : inputs) {
    chain.sources.push_back(
        {input->storage(), input->dtype(), repeated_view(input->view(), output.shape().sizes())});
  }
  if (!is_new) output.storage()->settle();
  join_inputs(chain);
  // Memory that another library may write to has to be read now.
  const auto is_shared = [](const Source& source) { return source.storage->is_shared(); };
  if (!is_new || std::ranges::any_of(chain.sources, is_shared)) {
    run_chain(output, is_new, chain);
    return;
  }
  for (const Source& source : chain.sources) source.storage->add_reader(output.storage());
  put_off(output, std::make_shared<const Elementwise>(output, std::move(chain)));
}

bool defer(const Tensor& output, std::initializer_list<Value> inputs, Cost cost,
           Producer producer) {
  for (const Value& input : inputs) {
    if (input.tensor() != nullptr && input.tensor()->storage()->is_shared()) return false;
  }
  for (const Value& input : inputs) {
    if (input.tensor() == nullptr) continue;
    input.tensor()->storage()->settle();
    input.tensor()->storage()->add_reader(output.storage());
  }
  put_off(output, std::make_shared<const Head>(output, cost, std::move(producer)));
  return true;
}

}  // namespace fusion

FusionScope::FusionScope() { ++fusion::open_scopes; }

FusionScope::~FusionScope() {
  if (--fusion::open_scopes > 0) return;
  try {
    fusion::run_ends_of_chains();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The work is still there, and raises its error again when its result is read.
  }
}

}  // namespace tilewise
