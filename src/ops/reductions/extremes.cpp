// Reductions that compare.

#include <tilewise/ops.hpp>

#include "ops/block_floats.hpp"
#include "ops/reductions/reduce.hpp"

namespace tilewise {
namespace {

using Kind = Reduction::Kind;

Tensor extreme(std::string_view op, Kind kind, const Tensor& input, const Dims& dim, bool keepdim) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return extreme(op, kind, x, dim, keepdim); });
  const Reducing reducing(op, input, dim, keepdim);
  Tensor output = reducing.nonempty().result({.kind = kind}, input.dtype());
  if (Recorder recorder(op, {input}); recorder) {
    recorder.finish(output, [over = reducing.reduced(), x = recorder.save(input),
                             y = recorder.save(output)](const Tensor& grad, Inputs& inputs) {
      inputs.add(0, shared_by(logical_or(eq(x, over.kept(y)), isnan(x)), over, grad));
    });
  }
  return output;
}

Extremes extremes(std::string_view op, Kind kind, const Tensor& input, std::optional<int64_t> dim,
                  bool keepdim) {
  const Reducing reducing(op, input, dim ? Dims(*dim) : Dims(), keepdim);
  Extremes result{.values = reducing.nonempty().output(input.dtype()),
                  .indices = reducing.output(int64)};
  reducing.run({.kind = kind}, &result.values, &result.indices);
  return result;
}

Extremes recorded(std::string_view op, Kind kind, const Tensor& input, int64_t dim, bool keepdim) {
  if (is_packed(input)) {
    const auto [values, indices] = recorded(op, kind, unpacked(input), dim, keepdim);
    return {repacked(values, input.dtype()), indices};
  }
  Extremes result = extremes(op, kind, input, dim, keepdim);
  if (Recorder recorder(op, {input}); recorder) {
    recorder.finish(result.values,
                    [dim, over = Reducing(op, input, dim).reduced(),
                     places = recorder.save(result.indices)](const Tensor& grad, Inputs& inputs) {
                      inputs.add_to_part(0, [&](const Tensor& total) {
                        scatter_add_(total, dim, over.kept(places), over.kept(grad));
                      });
                    });
  }
  return result;
}

Tensor truth(std::string_view op, Kind kind, const Tensor& input, const Dims& dim, bool keepdim) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return truth(op, kind, x, dim, keepdim); });
  // Unlike the other reductions, PyTorch's take an empty list to mean no dims.
  if (dim && dim->empty()) return input.to(bool_).clone();
  const Reducing reducing(op, input, dim, keepdim);
  if (reducing.count() == 0) return reducing.output(bool_).fill_(kind == Kind::min);
  Reduction reduction{.kind = kind};
  if (input.dtype() != bool_)
    reduction.prologue = program_of(op, input.dtype(), bool_, instruction<Opcode::identity>);
  return reducing.result(reduction, bool_);
}

}  // namespace

Tensor amax(const Tensor& input, const Dims& dim, bool keepdim) {
  return extreme("amax", Kind::max, input, dim, keepdim);
}

Tensor amin(const Tensor& input, const Dims& dim, bool keepdim) {
  return extreme("amin", Kind::min, input, dim, keepdim);
}

Tensor max(const Tensor& input) { return extreme("max", Kind::max, input, {}, false); }
Tensor min(const Tensor& input) { return extreme("min", Kind::min, input, {}, false); }
Tensor max(const Tensor& input, const Tensor& other) { return maximum(input, other); }
Tensor min(const Tensor& input, const Tensor& other) { return minimum(input, other); }

Extremes max(const Tensor& input, int64_t dim, bool keepdim) {
  return recorded("max", Kind::argmax, input, dim, keepdim);
}

Extremes min(const Tensor& input, int64_t dim, bool keepdim) {
  return recorded("min", Kind::argmin, input, dim, keepdim);
}

Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return extremes("argmax", Kind::argmax, unpacked(input), dim, keepdim).indices;
}

Tensor argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return extremes("argmin", Kind::argmin, unpacked(input), dim, keepdim).indices;
}

Tensor any(const Tensor& input, const Dims& dim, bool keepdim) {
  return truth("any", Kind::max, input, dim, keepdim);
}

Tensor all(const Tensor& input, const Dims& dim, bool keepdim) {
  return truth("all", Kind::min, input, dim, keepdim);
}

}  // namespace tilewise
