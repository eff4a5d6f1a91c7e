#include <tilewise/ops/views.hpp>

#include "ops/support.hpp"

#include <cmath>

namespace tilewise {
namespace {

constexpr int64_t most_shown = 1000;
constexpr int64_t edge_items = 3;
constexpr std::size_t line_width = 80;
constexpr std::string_view opening = "Tensor(";

class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : tensor_(tensor.detach()), shown_(tensor.shape().sizes()) {
    if (tensor.numel() > most_shown) abbreviate();
    collect(tensor, 0);
    format_cells();
  }

  std::string print() {
    out_ = opening;
    print(0);
    return out_;
  }

 private:
  /// Long dims show only their ends. If that is not enough, as at high ranks, outer dims show only
  /// their first index.
  void abbreviate() {
    int64_t count = 1;
    for (int dim = tensor_.ndim() - 1; dim >= 0; --dim) {
      shown_[dim] = std::min(shown_[dim], 2 * edge_items);
      if (count * shown_[dim] > 2 * most_shown) shown_[dim] = 1;
      count *= shown_[dim];
    }
  }

  void collect(const Tensor& part, int dim) {
    if (dim == tensor_.ndim()) {
      values_.push_back(part.item());
      return;
    }
    for (int64_t i = 0; i < shown_[dim]; ++i) {
      collect(select(part, 0, i < edge_items ? i : i - shown_[dim]), dim + 1);
    }
  }

  /// All floats share one format, so that their points line up.
  std::string_view float_format() const {
    double smallest = INFINITY;
    double largest = 0;
    bool whole = true;
    for (const Scalar& value : values_) {
      const double size = std::abs(value.as<double>());
      if (!std::isfinite(size) || size == 0) continue;
      smallest = std::min(smallest, size);
      largest = std::max(largest, size);
      whole = whole && size == std::floor(size);
    }
    if (largest >= 1e8 || smallest < 1e-3) return "{:.4e}";
    return whole ? "{:#.0f}" : "{:.4f}";
  }

  void format_cells() {
    const std::string_view format = float_format();
    for (const Scalar& value : values_) {
      if (tensor_.dtype() == bool_) {
        cells_.emplace_back(value.as<bool>() ? "True" : "False");
      } else if (value.is_floating_point()) {
        const auto number = value.as<double>();
        cells_.push_back(std::isnan(number) ? "nan" : fmt::format(fmt::runtime(format), number));
      } else {
        cells_.push_back(text(value));
      }
      width_ = std::max(width_, cells_.back().size());
    }
  }

  void separate(int dim) {
    const int inner = tensor_.ndim() - 1 - dim;
    const std::size_t column = out_.size() - (out_.rfind('\n') + 1);
    out_ += ',';
    if (inner == 0 && column + width_ + 3 <= line_width) {
      out_ += ' ';
      return;
    }
    out_.append(inner > 1 ? 2 : 1, '\n');
    out_.append(opening.size() + dim + 1, ' ');
  }

  void print(int dim) {
    if (dim == tensor_.ndim()) {
      out_ += fmt::format("{:>{}}", cells_[next_cell_++], width_);
      return;
    }
    out_ += '[';
    for (int64_t i = 0; i < shown_[dim]; ++i) {
      if (i > 0) separate(dim);
      print(dim + 1);
      if (shown_[dim] < tensor_.shape()[dim] && i + 1 == std::min(edge_items, shown_[dim])) {
        separate(dim);
        out_ += "...";
      }
    }
    out_ += ']';
  }

  Tensor tensor_;
  Ints shown_;
  std::vector<Scalar> values_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t next_cell_ = 0;
  std::string out_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  const std::string values =
      tensor.numel() == 0 ? fmt::format("{}[]", opening) : Printer(tensor).print();
  std::string facts = fmt::format("shape={}", text(tensor.shape()));
  if (tensor.layout().is_tiled() || tensor.padding().to_tile) {
    facts += fmt::format(", padded_shape={}", text(tensor.padded_shape()));
  }
  const std::string place =
      tensor.device().is_host() ? "" : fmt::format(", device='{}'", tensor.device().name());
  facts += fmt::format(", dtype={}, layout={}{}{})", name(tensor.dtype()), text(tensor.layout()),
                       place, tensor.requires_grad() ? ", requires_grad=True" : "");
  if (values.size() + facts.size() + 2 <= line_width) return fmt::format("{}, {}", values, facts);
  return fmt::format("{},\n{:{}}{}", values, "", opening.size(), facts);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace tilewise
