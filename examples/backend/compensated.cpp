// A backend whose float64 products and running sums keep the digits that each addition rounds away.
// It overrides one primitive and one op, and leaves everything else to "cpu".

#include <tilewise/primitives.hpp>
#include <tilewise/tilewise.hpp>

#include <cmath>
#include <cstring>

namespace {

using namespace tilewise;
using primitives::Operand;

/// Neumaier's summation.
class Sum {
 public:
  void add(double term) {
    const double next = total_ + term;
    lost_ += std::abs(total_) >= std::abs(term) ? total_ - next + term : term - next + total_;
    total_ = next;
  }
  double value() const { return std::isfinite(total_) ? total_ + lost_ : total_; }

 private:
  double total_ = 0;
  double lost_ = 0;
};

/// One term for each axis, which serves every layout and every view.
std::byte* address(const Operand& operand, const Ints& index) {
  int64_t offset = 0;
  for (int dim = 0; dim < operand.view.rank(); ++dim)
    offset += operand.view.axes[dim].offset(index[dim]);
  return operand.base() + offset * itemsize(operand.dtype);
}

/// Borrowed memory may have any alignment.
double read(const Operand& operand, const Ints& index) {
  double value = 0;
  std::memcpy(&value, address(operand, index), sizeof(value));
  return value;
}

void write(const Operand& operand, const Ints& index, double value) {
  std::memcpy(address(operand, index), &value, sizeof(value));
}

void for_each_index(const Ints& extents, const auto& visit) {
  const int64_t count = Shape(extents).volume();
  Ints index(extents.size(), 0);
  for (int64_t i = 0; i < count; ++i) {
    visit(index);
    for (auto dim = std::ssize(index) - 1; dim >= 0; --dim) {
      if (++index[dim] < extents[dim]) break;
      index[dim] = 0;
    }
  }
}

/// An op with no result writes to memory that it is given, and says whether it took the call.
bool compensated_matmul(const Operand& dst, const Operand& a, const Operand& b,
                        const primitives::Epilogue& epilogue) {
  if (a.dtype != float64 || b.dtype != float64) return false;
  const Operand* const bias = epilogue.bias;
  if (bias != nullptr && bias->dtype != float64) return false;
  const int column = dst.view.rank() - 1;
  for_each_index(dst.view.extents(), [&](const Ints& index) {
    Sum sum;
    if (bias != nullptr) sum.add(read(*bias, {index[column]}));
    Ints left = index;
    Ints right = index;
    for (int64_t k = 0; k < a.view.axes[column].extent; ++k) {
      left[column] = right[column - 1] = k;
      sum.add(read(a, left) * read(b, right));
    }
    write(dst, index, sum.value());
  });
  if (!epilogue.activation.code.empty()) primitives::map(dst, epilogue.activation, {&dst, 1});
  epilogue.then.run(dst);  // The elementwise ops that fusion has joined to the product.
  return true;
}

/// An op with a result returns it, or nothing to decline. `dim` is checked and not negative.
std::optional<Tensor> compensated_cumsum(const Tensor& input, int64_t dim, DType dtype) {
  if (input.dtype() != float64 || dtype != float64 || input.ndim() == 0) return std::nullopt;
  Tensor output = empty(input.shape().sizes(), {float64, input.layout(), input.device()});
  const Operand src(input);
  const Operand dst(output);
  Ints rows = input.shape().sizes();
  rows[dim] = 1;
  for_each_index(rows, [&](Ints index) {
    for (Sum sum; index[dim] < input.shape()[dim]; ++index[dim]) {
      sum.add(read(src, index));
      write(dst, index, sum.value());
    }
  });
  return output;
}

}  // namespace

extern "C" void tilewise_plugin() {
  Backend backend("compensated");
  backend.override_op("matmul", compensated_matmul);
  backend.override_op("cumsum", compensated_cumsum);
  register_backend(backend);
}
