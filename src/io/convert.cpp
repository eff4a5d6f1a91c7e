// Each part is tilized, written and compared with its source while it is in the cache.

#include <tilewise/files.hpp>
#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "core/dtype_kinds.hpp"
#include "core/parallel.hpp"
#include "io/sections.hpp"
#include "io/tensorbin.hpp"
#include "layout/block_float.hpp"

#include <cmath>
#include <utility>

namespace tilewise {
namespace {

constexpr int64_t part_elements = 1 << 16;

struct Errors {
  double largest = 0;
  double norm = 0;
  double norm_of_values = 0;
};

struct Part {
  Tensor values;
  int64_t position = 0;
  Errors errors = {};
};

int64_t padded_volume(const Tensor& tensor) { return Layout::tile().pad(tensor.shape()).volume(); }

/// Parts of whole tiles, in the order of the file.
void cut(const Tensor& tensor, int dim, std::vector<Part>& parts) {
  const int64_t volume = padded_volume(tensor);
  if (volume <= part_elements || dim == tensor.ndim()) {
    parts.push_back({tensor});
    return;
  }
  const int64_t unit = dim >= tensor.ndim() - 2 ? Layout::default_tile_size : 1;
  const int64_t units = part_elements / (volume / ceil_div(tensor.shape()[dim], unit));
  for (const Tensor& piece : split(tensor, std::max<int64_t>(units, 1) * unit, dim))
    cut(piece, dim + 1, parts);
}

Errors errors_of(const Tensor& values, const Tensor& rounded) {
  const auto measure = [](const Tensor& errors, const Tensor& exact) {
    const auto number = [](const Tensor& it) { return it.item().as<double>(); };
    return Errors{number(norm(errors, INFINITY)), number(norm(errors)), number(norm(exact))};
  };
  const Tensor errors = sub(rounded, values);
  const Errors found = measure(errors, values);
  if (std::isfinite(found.norm_of_values + found.norm)) return found;
  const Tensor finite = isfinite(values);
  return measure(where(finite, errors, 0).to(float64), where(finite, values, 0).to(float64));
}

/// Masks use the lowest float32, which would round to -inf, and then give NaN in a softmax.
Tensor rounded_to_finite(const Tensor& values, DType dtype) {
  const double largest = largest_finite(dtype);
  return where(isfinite(values), clamp(values, -largest, largest), values).to(dtype);
}

}  // namespace

Rounding convert_to_tensorbin(const std::filesystem::path& path, const Tensor& tensor, DType dtype,
                              bool waits_for_disk) {
  const Layout layout = Layout::tile();
  std::string header = io::tensorbin_header(
      expand(zeros({}, {dtype, layout, Device::cpu()}), tensor.shape().sizes()));
  std::vector<Part> parts;
  cut(tensor.detach(), 0, parts);
  int64_t size = 0;
  for (Part& part : parts)
    part.position =
        std::exchange(size, size + bytes_of("save", padded_volume(part.values), dtype, layout));
  const bool rounds = is_floating_point(tensor.dtype()) && dtype != tensor.dtype() && size > 0;

  const LongCall long_call(parallel_bytes);
  io::AtomicFile file(path);
  io::write_header(file, std::move(header), '\0');
  parallel_for(std::ssize(parts), 16 * size, [&](int64_t begin, int64_t end) {
    for (Part& part : std::span(parts).subspan(begin, end - begin)) {
      const DType read = rounds && tensor.dtype() != float64 ? float32 : tensor.dtype();
      const Tensor exact = part.values.to({layout, read, Device::cpu()});
      Tensor rounded = exact.to(dtype);
      if (rounds) part.errors = errors_of(exact, rounded);
      if (!std::isfinite(part.errors.largest)) {
        rounded = rounded_to_finite(exact, dtype);
        part.errors = errors_of(exact, rounded);
      }
      io::write_tensorbin_data(file, part.position, rounded);
    }
  });
  file.commit(waits_for_disk);

  Errors all;
  for (const auto& [values, position, errors] : parts) {
    all = {std::max(all.largest, errors.largest), std::hypot(all.norm, errors.norm),
           std::hypot(all.norm_of_values, errors.norm_of_values)};
  }
  return {all.largest, all.norm == 0 ? 0 : all.norm / all.norm_of_values};
}

}  // namespace tilewise
