#include <tilewise/distributed/collectives.hpp>
#include <tilewise/distributed/data_parallel.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/views.hpp>

#include "autodiff/backward.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "distributed/exchange.hpp"
#include "distributed/staging.hpp"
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

/// Gradients of one dtype that travel together, in one run on the host. After them comes an
/// element for each, which tells whether any process has that gradient.
class Bucket {
 public:
  explicit Bucket(Tensors parameters) : parameters_(std::move(parameters)) {
    for (const Tensor& parameter : parameters_) {
      starts_.push_back(starts_.back() + parameter.numel());
      contents_ += (contents_.empty() ? "" : ", ") + described(parameter);
    }
    run_ = empty({starts_.back() + std::ssize(parameters_)},
                 {gradient_type(parameters_[0]), Device::cpu()});
  }

  const Tensors& parameters() const { return parameters_; }
  bool is_packed() const { return std::ranges::count(packed_, false) == 0; }

  /// Takes the gradient of parameter `i` as it now is, unless that has been done.
  void pack(std::size_t i) {
    if (packed_[i]) return;
    packed_[i] = true;
    const OptionalTensor grad = parameters_[i].grad();
    grad ? place_of(i).copy_(*grad) : place_of(i).fill_(0);
    select(marks(), 0, i).fill_(grad ? 1 : 0);
  }

  void average() const {
    collective(
        op, [&] { return Terms{contents_}; },
        [&](const Ints& /*sizes*/) { fold_everywhere(*run_, *run_, ReduceOp::mean); });
  }

  void unpack() const {
    const std::vector<bool> exists = marks().to_vector<bool>();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (!exists[i]) continue;
      const Tensor& parameter = parameters_[i];
      if (!parameter.grad()) parameter.set_grad(empty_like(parameter, run_->dtype()));
      parameter.grad()->copy_(place_of(i));
    }
  }

 private:
  Tensor marks() const { return narrow(*run_, 0, starts_.back(), std::ssize(parameters_)); }
  Tensor place_of(std::size_t i) const {
    return view(narrow(*run_, 0, starts_[i], parameters_[i].numel()),
                parameters_[i].shape().sizes());
  }

  Tensors parameters_;
  Ints starts_{0};
  std::string contents_;
  std::vector<bool> packed_ = std::vector<bool>(parameters_.size());
  OptionalTensor run_;
};

/// From the last parameter to the first, which is about the order that gradients are complete in.
std::vector<Bucket> buckets_of(const Tensors& parameters, std::optional<int64_t> bucket_bytes) {
  Tensors waiting;
  int64_t all_bytes = 0;
  for (const Tensor& parameter : parameters) {
    if (parameter.requires_grad()) all_bytes += gradient_bytes(waiting.emplace_back(parameter));
  }
  const int64_t enough = bucket_bytes.value_or(std::clamp(all_bytes / 8, mib, 32 * mib));
  std::vector<Bucket> buckets;
  while (!waiting.empty()) {
    const DType dtype = gradient_type(waiting.back());
    Tensors members;
    for (int64_t bytes = 0;
         bytes < enough && !waiting.empty() && gradient_type(waiting.back()) == dtype;
         waiting.pop_back())
      bytes += gradient_bytes(members.emplace_back(waiting.back()));
    buckets.emplace_back(std::move(members));
  }
  return buckets;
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
    while (started_ + 1 < buckets_.size() && buckets_[started_].is_packed()) start_next();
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
    const auto policy =
        transport().serves_any_thread() ? std::launch::async : std::launch::deferred;
    under_way_ = std::async(
        policy, [&bucket = buckets_[started_++], before = std::move(under_way_)]() mutable {
          if (before.valid()) before.get();
          bucket.average();
        });
  }

  std::vector<Bucket> buckets_;
  std::unordered_map<const autodiff::Node*, std::pair<Bucket*, std::size_t>> places_;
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
