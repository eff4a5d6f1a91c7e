#include <tilewise/borrow.hpp>
#include <tilewise/distributed/collectives.hpp>
#include <tilewise/distributed/data_parallel.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/views.hpp>
#include <tilewise/runtime.hpp>

#include "autodiff/backward.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "distributed/exchange.hpp"
#include "distributed/staging.hpp"
#include "distributed/world.hpp"
#include "ops/support.hpp"

#include <future>
#include <unordered_map>
#include <unordered_set>

namespace tilewise::distributed {
namespace {

constexpr std::string_view op = "DataParallel.backward";

DType gradient_type(const Tensor& parameter) { return autodiff::gradient_type(parameter.dtype()); }

int64_t gradient_bytes(const Tensor& parameter) {
  return parameter.numel() * itemsize(gradient_type(parameter));
}

/// Tiles travel as they lie, unless that would send padding.
Layout travel_layout(const Tensor& parameter) {
  const Layout layout = parameter.layout();
  return layout.pad(parameter.shape()).volume() == parameter.numel() ? layout : Layout::row_major();
}

/// Gradients of one dtype that travel together, in one run on the host. After them comes a mark
/// for each, which tells whether any process has that gradient.
class Bucket {
 public:
  /// `numbers` are their places among all parameters, which tell those of one shape apart.
  Bucket(Tensors parameters, const Ints& numbers)
      : parameters_(std::move(parameters)), run_(run_for(parameters_)) {
    auto* next = static_cast<std::byte*>(run_.data());
    for (const Tensor& parameter : parameters_) {
      const Layout layout = travel_layout(parameter);
      const std::span bytes(next, static_cast<std::size_t>(gradient_bytes(parameter)));
      places_.push_back(from_bytes(bytes, parameter.shape(), run_.dtype(), layout,
                                   Access::exclusive, run_.storage()));
      next += bytes.size();
      fmt::format_to(std::back_inserter(contents_), "{}parameter {}, {}",
                     contents_.empty() ? "" : "; ", numbers[places_.size() - 1],
                     described(parameter));
      if (layout.is_tiled()) contents_ += " in " + text(layout);
    }
  }

  const Tensors& parameters() const { return parameters_; }
  bool is_packed() const { return std::ranges::count(packed_, false) == 0; }

  /// Takes the gradient of parameter `i` as it now is, unless that has been done.
  void pack(std::size_t i) {
    if (packed_[i]) return;
    packed_[i] = true;
    const OptionalTensor grad = parameters_[i].grad();
    grad ? places_[i].copy_(*grad) : places_[i].fill_(0);
    select(marks_, 0, i).fill_(grad ? 1 : 0);
    // The pass can then reuse the gradient's memory, which is in the cache.
    if (grad && can_keep_place(i)) parameters_[i].set_grad(places_[i]);
  }

  void average() const {
    collective(
        op, [&] { return Terms{contents_}; },
        [&](const Ints& /*sizes*/) { fold_everywhere(run_, run_, ReduceOp::mean); });
  }

  void unpack() const {
    const std::vector<bool> exists = marks_.to_vector<bool>();
    for (std::size_t i = 0; const Tensor& parameter : parameters_) {
      if (exists[i]) parameter.set_grad(places_[i].to({parameter.layout(), parameter.device()}));
      ++i;
    }
  }

 private:
  static Tensor run_for(const Tensors& parameters) {
    int64_t size = 0;
    for (const Tensor& parameter : parameters) size += parameter.numel() + 1;
    return empty({size}, {gradient_type(parameters[0]), Device::cpu()});
  }

  bool can_keep_place(std::size_t i) const {
    return parameters_[i].device().is_host() && parameters_[i].layout() == places_[i].layout();
  }

  Tensors parameters_;
  Tensor run_;
  Tensor marks_ = narrow(run_, 0, -std::ssize(parameters_), std::ssize(parameters_));
  Tensors places_;
  std::string contents_;
  std::vector<bool> packed_ = std::vector<bool>(parameters_.size());
};

/// From the last parameter to the first, which is about the order that gradients are complete in.
std::vector<Bucket> buckets_of(const Tensors& parameters, std::optional<int64_t> bucket_bytes) {
  Ints waiting;
  int64_t all_bytes = 0;
  for (int64_t i = 0; i < std::ssize(parameters); ++i) {
    if (!parameters[i].requires_grad()) continue;
    waiting.push_back(i);
    all_bytes += gradient_bytes(parameters[i]);
  }
  const int64_t enough = bucket_bytes.value_or(std::clamp(all_bytes / 8, mib, 32 * mib));
  std::vector<Bucket> buckets;
  while (!waiting.empty()) {
    const DType dtype = gradient_type(parameters[waiting.back()]);
    Tensors members;
    Ints numbers;
    for (int64_t bytes = 0;
         bytes < enough && !waiting.empty() && gradient_type(parameters[waiting.back()]) == dtype;
         waiting.pop_back()) {
      numbers.push_back(waiting.back());
      bytes += gradient_bytes(members.emplace_back(parameters[waiting.back()]));
    }
    buckets.emplace_back(std::move(members), numbers);
  }
  return buckets;
}

/// Through shared memory it is the cores that move the data, so one core has nothing to overlap.
bool can_overlap() {
  return transport().serves_any_thread() && (transport().spans_machines() || get_num_threads() > 1);
}

/// The buckets of one backward pass. All processes send them in the same order, whatever order
/// their gradients come in.
class Averaging {
 public:
  explicit Averaging(std::vector<Bucket> buckets) : buckets_(std::move(buckets)) {
    for (Bucket& bucket : buckets_) {
      for (std::size_t i = 0; const Tensor& parameter : bucket.parameters())
        places_[autodiff::Links::node(parameter).get()] = {&bucket, i++};
    }
  }

  /// The last bucket is held back, so that a pass that fails always has a turn left to say so.
  void take(const autodiff::Node& complete) {
    const auto found = places_.find(&complete);
    if (found == places_.end()) return;
    found->second.first->pack(found->second.second);
    while (overlaps_ && started_ + 1 < buckets_.size() && buckets_[started_].is_packed())
      start_next();
  }

  void wait() {
    if (under_way_.valid()) under_way_.get();
  }

  /// Also takes the gradients that the pass did not reach.
  void finish() {
    wait();
    for (Bucket& bucket : std::span(buckets_).subspan(started_)) {
      for (std::size_t i = 0; i < bucket.parameters().size(); ++i) bucket.pack(i);
      bucket.average();
    }
    for (const Bucket& bucket : buckets_) bucket.unpack();
  }

 private:
  // MPI moves data only while a thread is inside it.
  void start_next() {
    under_way_ = std::async(std::launch::async, [&bucket = buckets_[started_++],
                                                 before = std::move(under_way_)]() mutable {
      if (before.valid()) before.get();
      bucket.average();
    });
  }

  std::vector<Bucket> buckets_;
  std::unordered_map<const autodiff::Node*, std::pair<Bucket*, std::size_t>> places_;
  bool overlaps_ = can_overlap();
  std::size_t started_ = 0;
  std::future<void> under_way_;
};

}  // namespace

DataParallel::DataParallel(const Tensors& parameters, std::optional<int64_t> bucket_bytes)
    : bucket_bytes_(bucket_bytes) {
  constexpr std::string_view call = "DataParallel";
  const auto check = [&] {
    if (bucket_bytes && *bucket_bytes < 1)
      fail(call, "bucket_bytes must be at least 1, not {}", *bucket_bytes);
    if (parameters.empty())
      fail(call, "there are no parameters; an iterator over them may have been used up");
    std::unordered_set<const void*> seen;
    for (const Tensor& parameter : parameters) {
      if (!parameter.is_leaf()) {
        fail(call, "the parameter of shape {} is the result of an op, not a leaf",
             text(parameter.shape()));
      }
      require_writable(call, parameter);
      if (seen.insert(parameter.id()).second) parameters_.push_back(parameter);
    }
    return Terms{fmt::format("{} parameters", parameters_.size())};
  };
  collective(call, check, [](const Ints& /*sizes*/) {});
  if (world_size() == 1) return;
  const NoGrad no_grad;
  for (const Tensor& parameter : parameters_) parameter.copy_(broadcast(parameter));
}

void DataParallel::backward(const Tensor& loss) const {
  if (world_size() == 1) {
    loss.backward();
    return;
  }
  const LongCall long_call(parallel_bytes);
  const NoGrad no_grad;
  std::optional<Averaging> averaging;
  try {
    averaging.emplace(buckets_of(parameters_, bucket_bytes_));
    autodiff::backward(loss, [&](const autodiff::Node& node) { averaging->take(node); });
  } catch (const std::exception&) {
    if (averaging) averaging->wait();
    refuse(op, std::current_exception());
    throw;
  }
  averaging->finish();
}

}  // namespace tilewise::distributed
