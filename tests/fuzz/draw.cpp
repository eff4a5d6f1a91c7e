#include "draw.hpp"

#include <cmath>
#include <cstring>

namespace tilewise::fuzz {

int64_t Draw::number(int64_t low, int64_t high) {
  int64_t bits = 0;
  for (int64_t left = high - low; left > 0 && !bytes_.empty(); left >>= 8) {
    bits = bits << 8 | bytes_.front();
    bytes_ = bytes_.subspan(1);
  }
  return high > low ? low + bits % (high - low + 1) : low;
}

int64_t Draw::size(int64_t most) {
  if (one_in(60)) return 0;
  const int64_t size = among({1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 48, 64, 70, 130, 257, 600});
  return size <= most ? size : number(1, most);
}

Ints Draw::shape() {
  // The reference backend is slow, so few tensors are larger than a chunk of the copy engine.
  int64_t room = one_in(32) ? 20'000 : 1'200;
  Ints sizes;
  for (int left = among({2, 2, 3, 3, 4, 1, 0, 5, 7}); left > 0; --left) {
    const int64_t drawn = size(room);
    sizes.insert_at(one_in(4) ? sizes.size() : 0, drawn);
    room /= std::max<int64_t>(drawn, 1);
  }
  return sizes;
}

DType Draw::dtype() {
  if (is_linear_) return float64;
  return one_in(2) ? DType(number(0, dtype_count - 1)) : among({float32, float32, bfloat16});
}

Layout Draw::layout(DType dtype) {
  const int64_t kind = number(is_block_float(dtype) ? 2 : 0, 5);
  if (kind < 4) return kind < 2 ? Layout::row_major() : Layout::tile();
  const int64_t height = 32 >> number(0, kind == 4 ? 5 : 1);
  return Layout::tile(height, among({32, 16}), kind == 5);
}

Ints Draw::permutation(int rank) {
  Ints order;
  for (int dim = 0; dim < rank; ++dim) order.insert_at(dim - number(0, dim), dim);
  return order;
}

Ints Draw::dims(const Tensor& tensor) {
  Ints some = permutation(tensor.ndim());
  some.resize(number(std::min(1, tensor.ndim()), tensor.ndim()));
  return some;
}

int Draw::recent() {
  const int chosen = static_cast<int>(std::ssize(results_) - among({1, 1, 1, 2, 2, 3, 4, 5, 6, 7}));
  const OptionalTensor result = chosen >= 0 ? results_[chosen] : std::nullopt;
  if (result && result->numel() <= 20'000 && (!is_linear_ || result->dtype() == float64))
    return chosen;
  const Ints sizes = shape();
  return fresh(sizes, dtype());
}

int Draw::fresh(const Ints& shape, DType dtype) {
  const double special = !is_linear_ && one_in(16) ? among<double>({NAN, INFINITY, -1e30}) : 0;
  const double scale = is_floating_point(dtype) ? 2 : among({9.0, 300.0, 5e9});
  return add_new(shape, dtype, [=, seed = number(0, 255)] {
    manual_seed(seed);
    const Tensor uniform = rand(shape);
    const Tensor values = where(uniform < 0.02, special, (uniform - 0.5) * 2 * scale);
    return dtype == bool_ ? values > 0 : values;
  });
}

int Draw::shaped(const Ints& shape, DType dtype) {
  for (int64_t i = std::ssize(results_) - number(1, 4); i >= 0; --i) {
    if (i < std::ssize(results_) - 7) break;
    if (results_[i] && results_[i]->shape().sizes() == shape && results_[i]->dtype() == dtype)
      return static_cast<int>(i);
  }
  return fresh(shape, dtype);
}

int Draw::positions(const Ints& shape, int64_t below) {
  const DType type = among({int64, int32});
  return add_new(shape, type, [=, seed = number(0, 255)] {
    manual_seed(seed);
    return rand(shape) * (0.999 * static_cast<double>(below));
  });
}

int Draw::operand_for(const Tensor& like) {
  Ints sizes;
  const bool broadcasts = one_in(3);
  for (int dim = broadcasts ? number(0, like.ndim()) : 0; dim < like.ndim(); ++dim)
    sizes.push_back(broadcasts && one_in(3) ? 1 : like.shape()[dim]);
  return shaped(sizes, one_in(6) ? dtype() : like.dtype());
}

int Draw::add(const Step& step) {
  results_.push_back(run_(step));
  const int count = static_cast<int>(results_.size());
  if (count > live_results) results_[count - live_results - 1].reset();
  return count - 1;
}

// A permuted part of a larger tensor, round which all is NaN.
int Draw::add_new(const Ints& shape, DType dtype, std::function<Tensor()> values) {
  const int rank = static_cast<int>(shape.size());
  const Ints order = permutation(one_in(3) ? rank : 0);
  Ints outer = shape;
  std::vector<Index> part(rank, Slice{});
  for (int dim = 0; dim < rank; ++dim) {
    const int64_t start = one_in(5) ? number(0, dim < rank - 2 ? 2 : 18) : 0;
    part[dim] = Slice{start, start + shape[dim]};
    outer[order.empty() ? dim : order[dim]] = start + shape[dim] + start % 2;
  }
  const Options options{dtype, layout(dtype)};
  const bool is_leaf = is_floating_point(dtype) && !one_in(is_linear_ ? 4 : 2);
  return add({"new", Error::none, {}, [=, values = std::move(values)](const Tensors&) {
                const Tensor whole = zeros(outer, options);
                if (!is_block_float(dtype) && dtype != bool_)
                  std::memset(whole.storage()->data(), 0xFF, whole.storage()->size());
                const Tensor view = (order.empty() ? whole : permute(whole, order))[part];
                return view.copy_(values()).detach().requires_grad_(is_leaf);
              }});
}

}  // namespace tilewise::fuzz
