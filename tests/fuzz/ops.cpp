// The ops that programs are made of. Arguments are mostly valid, and need not always be.

#include "draw.hpp"

#include <numeric>

namespace tilewise::fuzz {
namespace {

using enum Error;
using In = const Tensors&;

/// Draws a step whose first input is `x`, the result of step `id`.
using Family = Step (*)(Draw& draw, int id, const Tensor& x);

int64_t extent(const Tensor& x, int64_t dim) { return x.ndim() > 0 ? x.shape()[dim] : 1; }

Ints with_extent(const Tensor& x, int64_t dim, int64_t size) {
  Ints sizes = x.shape().sizes();
  if (x.ndim() > 0) sizes[dim < 0 ? dim + x.ndim() : dim] = size;
  return sizes;
}

Step slices(Draw& draw, int id, const Tensor& x) {
  std::vector<Index> indices;
  for (const int64_t size : x.shape()) {
    const int64_t first = draw.number(0, size / 2);
    const int64_t last = size - 1 - draw.number(0, size / 3);
    const int64_t step = draw.among({1, 1, 1, 2, 3, 16});
    indices.push_back(draw.among<Index>(
        {Slice{}, Slice{}, Slice{first, last + 1, step}, Slice{last, std::nullopt, -step}, first}));
    if (draw.one_in(12)) indices.emplace_back(newaxis);
  }
  return {"slice", none, {id}, [=](In in) { return in[0][indices]; }};
}

Step views(Draw& draw, int id, const Tensor& x) {
  const int64_t dim = draw.dim(x);
  const int64_t count = draw.number(1, 4);
  Ints sizes = x.shape().sizes();
  switch (draw.number(0, 5)) {
    case 0:
      for (int64_t& size : sizes) size = size == 1 && draw.one_in(2) ? count : size;
      if (draw.one_in(2)) sizes.insert_at(0, count);
      return {"expand", none, {id}, [=](In in) { return expand(in[0], sizes); }};
    case 1:
      return {"chunk", none, {id}, [=](In in) { return chunk(in[0], count, dim).back(); }};
    case 2:
      return {"flatten", none, {id}, [=](In in) { return flatten(in[0], dim); }};
    case 3:
      sizes = with_extent(x, dim, std::gcd(x.numel(), draw.among({2, 3, 16, 32, 480})));
      if (x.ndim() > 0) sizes[draw.number(0, x.ndim() - 1)] = 1;
      sizes.insert_at(draw.number(0, x.ndim()), -1);
      return {"reshape", none, {id}, [=](In in) { return reshape(in[0], sizes); }};
    default:
      sizes = draw.permutation(x.ndim());
      return {"permute", none, {id}, [=](In in) { return permute(in[0], sizes); }};
  }
}

Step conversions(Draw& draw, int id, const Tensor& x) {
  if (draw.one_in(3)) return {"clone", none, {id}, [](In in) { return in[0].clone(); }};
  const DType dtype = draw.one_in(2) ? draw.dtype() : x.dtype();
  const Options options{dtype, draw.layout(dtype)};
  const int64_t padding = draw.number(0, 1);
  return {"to", none, {id}, [=](In in) { return in[0].to(options, padding); }};
}

Step moves(Draw& draw, int id, const Tensor& x) {
  const int64_t dim = draw.dim(x);
  const int64_t count = draw.number(1, 3);
  Ints amounts;
  switch (draw.number(0, 6)) {
    case 0: {
      const int other = draw.shaped(with_extent(x, dim, draw.size(extent(x, dim) + 3)), x.dtype());
      return {"cat", none, {id, other, id}, [=](In in) { return cat(in, dim); }};
    }
    case 1:
      return {"stack", none, {id, draw.shaped(x.shape().sizes(), x.dtype())}, [=](In in) {
                return stack(in, dim);
              }};
    case 2: {
      while (std::ssize(amounts) < 2 * std::min<int64_t>(count, x.ndim()))
        amounts.push_back(draw.number(-1, 3));
      const char* const mode = draw.among({"constant", "reflect", "replicate", "circular"});
      return {"pad", none, {id}, [=](In in) { return pad(in[0], amounts, mode); }};
    }
    case 3:
      return {"flip", none, {id}, [dims = draw.dims(x)](In in) { return flip(in[0], dims); }};
    case 4:
      amounts = {draw.number(-40, 40)};
      return {"roll", none, {id}, [=](In in) { return roll(in[0], amounts, dim); }};
    case 5:
      amounts = Ints(x.ndim() + 1, 1);
      amounts[draw.number(0, x.ndim())] = count;
      return {"repeat", none, {id}, [=](In in) { return repeat(in[0], amounts); }};
    default:
      return {"repeat_interleave", none, {id}, [=](In in) {
                return repeat_interleave(in[0], count, dim);
              }};
  }
}

Step lookups(Draw& draw, int id, const Tensor& x) {
  const int64_t dim = draw.dim(x);
  const int64_t size = extent(x, dim);
  const int64_t count = draw.size(size + 3);
  const int64_t kind = draw.number(0, 5);
  const Ints sizes = kind < 3 ? Ints{count} : with_extent(x, dim, count);
  const int at = draw.positions(sizes, size);
  switch (kind) {
    case 0:
      return {
          "index_select", none, {id, at}, [=](In in) { return index_select(in[0], dim, in[1]); }};
    case 1:
      return {"index", none, {id, at}, [](In in) { return index(in[0], {ellipsis, in[1]}); }};
    case 2:
      return {
          "index_put_", none, {id, at}, [](In in) { return index_put_(in[0], {in[1]}, 1); }, true};
    case 3:
      return {"gather", none, {id, at}, [=](In in) { return gather(in[0], dim, in[1]); }};
    case 4:
      return {"scatter_",
              none,
              {id, at, draw.shaped(sizes, x.dtype())},
              [=](In in) { return scatter_(in[0], dim, in[1], in[2]); },
              true};
    default:
      return {"scatter_add", order_of_sums, {id, at, draw.shaped(sizes, x.dtype())}, [=](In in) {
                return scatter_add(in[0], dim, in[1], in[2]);
              }};
  }
}

Step writes(Draw& draw, int id, const Tensor& x) {
  if (draw.one_in(5)) return {"fill_", none, {id}, [](In in) { return fill_(in[0], 1); }, true};
  const int source = draw.operand_for(x);
  if (draw.one_in(2))
    return {"copy_", none, {id, source}, [](In in) { return copy_(in[0], in[1]); }, true};
  return {"add_", last_bits, {id, source}, [](In in) { return add(in[0], in[1], 1, in[0]); }, true};
}

/// A write whose source is another part of the same tensor.
Step overlapping_writes(Draw& draw, int id, const Tensor& x) {
  const int64_t dim = draw.dim(x);
  const int64_t length = draw.number(extent(x, dim) / 2, extent(x, dim));
  const auto part = [&] {
    const int64_t start = draw.number(0, extent(x, dim) - length);
    return draw.add(
        {"narrow", none, {id}, [=](In in) { return narrow(in[0], dim, start, length); }});
  };
  if (x.ndim() == 0) return writes(draw, id, x);
  return {
      "sub_", last_bits, {part(), part()}, [](In in) { return sub(in[0], in[1], 1, in[0]); }, true};
}

Step sums(Draw& draw, int id, const Tensor& x) {
  const Ints dims = draw.dims(x);
  const int64_t dim = draw.dim(x);
  const bool keeps = draw.one_in(2);
  if (draw.one_in(3))
    return {"cumsum", order_of_sums, {id}, [=](In in) { return cumsum(in[0], dim); }};
  return {"sum", order_of_sums, {id}, [=](In in) { return sum(in[0], dims, keeps); }};
}

Step additions(Draw& draw, int id, const Tensor& x) {
  return {"add", last_bits, {id, draw.operand_for(x)}, [](In in) { return add(in[1], in[0], 2); }};
}

template <class Function>
struct Named {
  const char* name;
  Function* call;
};

#define NAMED(function) {#function, function}

Step unary(Draw& draw, int id, const Tensor& /*x*/) {
  const auto [name, function] = draw.among<Named<Tensor(const Tensor&, const Out&)>>(
      {NAMED(neg),         NAMED(abs),        NAMED(sign), NAMED(square),    NAMED(reciprocal),
       NAMED(floor),       NAMED(round),      NAMED(frac), NAMED(sqrt),      NAMED(rsqrt),
       NAMED(exp),         NAMED(expm1),      NAMED(log),  NAMED(log1p),     NAMED(sin),
       NAMED(cos),         NAMED(atan),       NAMED(tanh), NAMED(erf),       NAMED(sigmoid),
       NAMED(relu),        NAMED(silu),       NAMED(mish), NAMED(hardswish), NAMED(isnan),
       NAMED(logical_not), NAMED(bitwise_not)});
  const bool in_place = draw.one_in(5);
  return {name,
          last_bits,
          {id},
          [=](In in) { return function(in[0], in_place ? Out(in[0]) : std::nullopt); },
          in_place};
}

Step binary(Draw& draw, int id, const Tensor& x) {
  const auto [name, function] = draw.among<Named<Tensor(const Value&, const Value&, const Out&)>>(
      {NAMED(mul), NAMED(mul), NAMED(mul), NAMED(floor_divide), NAMED(remainder), NAMED(fmod),
       NAMED(pow), NAMED(atan2), NAMED(maximum), NAMED(minimum), NAMED(eq), NAMED(lt), NAMED(ge),
       NAMED(logical_xor), NAMED(bitwise_and), NAMED(bitwise_left_shift),
       NAMED(bitwise_right_shift)});
  const bool in_place = draw.one_in(5);
  const Scalar number = draw.among<Scalar>({2, -1, 0, 0.5, true, 70'000});
  const std::vector inputs =
      draw.one_in(4) ? std::vector{id} : std::vector{id, draw.operand_for(x)};
  return {name, last_bits, inputs,
          [=](In in) {
            return function(in[0], in.size() > 1 ? Value(in[1]) : Value(number),
                            in_place ? Out(in[0]) : std::nullopt);
          },
          in_place};
}

Step selections(Draw& draw, int id, const Tensor& x) {
  const int64_t diagonal = draw.number(-3, 3);
  if (draw.one_in(4)) return {"tril", none, {id}, [=](In in) { return tril(in[0], diagonal); }};
  return {
      "where", none, {id, draw.operand_for(x), draw.shaped(x.shape().sizes(), bool_)}, [](In in) {
        return where(in[2], in[0], in[1]);
      }};
}

Step reductions(Draw& draw, int id, const Tensor& x) {
  const Ints dims = draw.dims(x);
  const int64_t dim = draw.dim(x);
  const bool keeps = draw.one_in(2);
  return draw.among<Step>(
      {{"amax", none, {id}, [=](In in) { return amax(in[0], dims, keeps); }},
       {"min", none, {id}, [=](In in) { return min(in[0], dim, keeps).values; }},
       {"argmax", none, {id}, [=](In in) { return argmax(in[0], dim, keeps); }},
       {"argmin", none, {id}, [](In in) { return argmin(in[0]); }},
       {"all", none, {id}, [=](In in) { return all(in[0], dims, keeps); }},
       {"nonzero", none, {id}, [](In in) { return nonzero(in[0]); }},
       {"mean", order_of_sums, {id}, [=](In in) { return mean(in[0], dims, keeps); }},
       {"var", order_of_sums, {id}, [=](In in) { return var(in[0], dims, false, keeps); }},
       {"norm", order_of_sums, {id}, [=](In in) { return norm(in[0], 2.0, dims, keeps); }},
       {"logsumexp", order_of_sums, {id}, [=](In in) { return logsumexp(in[0], dims, keeps); }},
       {"softmax", order_of_sums, {id}, [=](In in) { return softmax(in[0], dim); }},
       {"log_softmax", order_of_sums, {id}, [=](In in) { return log_softmax(in[0], dim); }}});
}

Step norms(Draw& draw, int id, const Tensor& x) {
  // A small one would magnify the rounding of rows that are nearly constant.
  constexpr double eps = 0.1;
  const bool has_groups = x.ndim() >= 2 && draw.one_in(2);
  const int64_t rank = draw.number(std::min(1, x.ndim()), std::min(3, x.ndim()));
  const Ints sizes =
      has_groups ? Ints{x.shape()[1]} : Ints(x.shape().end() - rank, x.shape().end());
  std::vector inputs{id};
  for (int64_t left = draw.number(0, 2); left > 0; --left)
    inputs.push_back(draw.shaped(sizes, x.dtype()));
  const auto given = [](In in, std::size_t i) { return i < in.size() ? Out(in[i]) : std::nullopt; };
  if (has_groups) {
    const int64_t groups = std::gcd(sizes[0], draw.among({1, 2, 4, 15, 32}));
    return {"group_norm", order_of_sums, inputs,
            [=](In in) { return group_norm(in[0], groups, given(in, 1), given(in, 2), eps); }};
  }
  return draw.among<Step>(
      {{"layer_norm", order_of_sums, inputs,
        [=](In in) { return layer_norm(in[0], sizes, given(in, 1), given(in, 2), eps); }},
       {"rms_norm", order_of_sums, inputs,
        [=](In in) { return rms_norm(in[0], sizes, given(in, 1), eps); }}});
}

Step products(Draw& draw, int id, const Tensor& x) {
  const int64_t depth = extent(x, -1);
  const int64_t width = draw.size(std::clamp<int64_t>(20'000 / (x.numel() + depth + 1), 1, 130));
  Ints sizes = x.ndim() > 2 && draw.one_in(2) ? x.shape().sizes() : Ints{0, 0};
  sizes[sizes.size() - 2] = width;
  sizes.back() = depth;
  const int other = draw.shaped(sizes, x.dtype());
  switch (draw.number(0, 3)) {
    case 0:
      return {"linear", order_of_sums, {id, other, draw.shaped({width}, x.dtype())}, [](In in) {
                return linear(in[0], in[1], in[2], "gelu");
              }};
    case 1: {
      sizes.back() = draw.size(depth + 3);
      const bool is_causal = draw.one_in(2);
      return {"attention", order_of_sums, {id, other, draw.shaped(sizes, x.dtype())}, [=](In in) {
                return scaled_dot_product_attention(in[0], in[1], in[2], std::nullopt, 0,
                                                    is_causal);
              }};
    }
    default:
      return {"matmul", order_of_sums, {id, other}, [](In in) {
                return matmul(in[0], transpose(in[1], -1, -2));
              }};
  }
}

Step windows(Draw& draw, int id, const Tensor& x) {
  if (x.ndim() != 3 && x.ndim() != 4) return products(draw, id, x);
  const Ints sizes{draw.number(1, 3), x.shape()[-3], draw.number(1, 3), draw.number(1, 3)};
  const Ints steps{draw.number(1, 2), draw.number(1, 2)};
  const int64_t padding = draw.number(0, 1);
  return {"conv2d", order_of_sums, {id, draw.shaped(sizes, x.dtype())}, [=](In in) {
            return conv2d(in[0], in[1], std::nullopt, steps, padding);
          }};
}

constexpr int linear_families = 10;
constexpr Family families[]{
    slices,     views,     views,    conversions, moves,  lookups, writes,     overlapping_writes,
    sums,       additions, unary,    unary,       binary, binary,  selections, reductions,
    reductions, norms,     products, windows};

}  // namespace

void draw_program(std::span<const std::uint8_t> bytes, bool is_linear, const Run& run) {
  Draw draw(bytes, is_linear, run);
  while (!draw.is_done()) {
    const int id = draw.recent();
    const int64_t count = is_linear ? linear_families : std::ssize(families);
    draw.add(families[draw.number(0, count - 1)](draw, id, draw[id]));
  }
}

}  // namespace tilewise::fuzz
