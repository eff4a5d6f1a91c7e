#pragma once

#include <tilewise/device.hpp>
#include <tilewise/dtype.hpp>
#include <tilewise/error.hpp>
#include <tilewise/index.hpp>
#include <tilewise/layout.hpp>
#include <tilewise/scalar.hpp>
#include <tilewise/storage.hpp>
#include <tilewise/view.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tilewise {

/// A dtype, a layout and a device, each optional and in any order: `{bfloat16, Layout::tile()}`.
struct Options {
  std::optional<DType> dtype;
  std::optional<Layout> layout;
  std::optional<Device> device;

  Options() = default;
  template <class... Targets>
    requires(... && (std::same_as<Targets, DType> || std::same_as<Targets, Layout> ||
                     std::same_as<Targets, Device>))
  Options(Targets... targets) {
    (set(targets), ...);
  }

 private:
  void set(DType target) { dtype = target; }
  void set(Layout target) { layout = target; }
  void set(Device target) { device = target; }
};

/// What `to_bytes` writes round a tensor's logical elements. No op reads it.
struct Padding {
  Scalar value = 0;
  /// Set by `pad_to_tile`: a row-major tensor is padded as 32x32 tiles would pad it.
  bool to_tile = false;

  PaddedShape applied_to(const Shape& shape, Layout layout) const {
    return (to_tile ? Layout::tile() : layout).pad(shape);
  }
};

namespace autodiff {
struct Node;
class Links;
}  // namespace autodiff

/// A handle to an array of any rank. Copies of the handle and views share the elements, so
/// `const` on a tensor does not protect them.
class Tensor {
 public:
  /// Throws `ValueError` if `view` reaches outside `storage`.
  Tensor(std::shared_ptr<Storage> storage, DType dtype, Layout layout, const View& view,
         const Padding& padding = {});

  /// For a caller that has kept `view` within `storage`.
  static Tensor unchecked(std::shared_ptr<Storage> storage, DType dtype, Layout layout,
                          const View& view, const Padding& padding = {}) {
    return Tensor(std::make_shared<Data>(std::move(storage), dtype, layout, view, padding));
  }

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  ~Tensor() = default;
  /// Assigning to a variable rebinds the handle.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  /// Assigning to a temporary view writes its elements: `x[0] = y`.
  Tensor& operator=(const Tensor& src) && {
    copy_(src);
    return *this;
  }
  Tensor& operator=(const Scalar& value) && {
    fill_(value);
    return *this;
  }

  const Shape& shape() const { return data_->shape; }
  PaddedShape padded_shape() const;
  int ndim() const { return shape().rank(); }
  int64_t numel() const { return shape().volume(); }
  DType dtype() const { return data_->dtype; }
  Layout layout() const { return data_->layout; }
  Device device() const { return data_->storage->device(); }
  const Padding& padding() const { return data_->padding; }
  /// Whether the elements lie where a new tensor of this shape and layout would have them.
  bool is_contiguous() const;

  const std::shared_ptr<Storage>& storage() const { return data_->storage; }
  const View& view() const { return data_->view; }
  /// The address on `device()` of the first element or, for block floats, of its exponent.
  void* data() const;
  /// Another view of this tensor's storage, which the caller has kept within it. It is detached.
  Tensor with_view(const View& view) const;
  /// Whether both are handles to one tensor.
  bool is(const Tensor& other) const { return data_ == other.data_; }
  /// The same for all handles to one tensor.
  const void* id() const { return data_.get(); }

  /// Whether gradients flow to this tensor.
  bool requires_grad() const { return (data_->base ? data_->base->node : data_->node) != nullptr; }
  /// Makes a float tensor that has no history a leaf whose gradient is kept, or undoes that.
  const Tensor& requires_grad_(bool requires_grad = true) const;
  /// False for the result of a recorded op.
  bool is_leaf() const;
  /// What `backward` has added up for a leaf, or for a tensor after `retain_grad`.
  std::optional<Tensor> grad() const;
  void set_grad(const std::optional<Tensor>& grad) const;
  void retain_grad() const;
  /// Adds this tensor's gradient to the `grad` of each leaf that it was computed from. `gradient`
  /// is that of this tensor itself, and is 1 for a tensor of one element. What was saved for the
  /// pass is freed as it goes, unless `retain_graph` is set.
  void backward(const std::optional<Tensor>& gradient = std::nullopt,
                bool retain_graph = false) const;
  /// The same elements, without the history.
  Tensor detach() const { return unchecked(storage(), dtype(), layout(), view(), padding()); }
  /// Makes all handles to this leaf stand for the elements of `data`. The gradient is converted.
  void set_data(const Tensor& data) const;

  /// Converts the layout, dtype and device in one pass. Returns this tensor if nothing changes.
  /// The result's padding is `pad_value`: by default 0, or the value given to `pad_to_tile`.
  /// Block floats need tiles: going to one implies them, and leaving them gives bfloat16.
  Tensor to(const Options& options, const std::optional<Scalar>& pad_value = std::nullopt) const;
  Tensor contiguous() const;
  Tensor clone() const;
  const Tensor& copy_(const Tensor& src) const;
  const Tensor& fill_(const Scalar& value) const;

  /// Basic indexing, which gives a view: `x[{0, Slice{1, 5, 2}, ellipsis}]`.
  Tensor operator[](std::span<const Index> indices) const;
  Tensor operator[](std::initializer_list<Index> indices) const {
    return (*this)[std::span(indices.begin(), indices.size())];
  }
  Tensor operator[](const Index& index) const { return (*this)[std::span(&index, 1)]; }

  /// The value of a tensor of one element.
  Scalar item() const;
  /// The logical values in row-major order, cast to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(numel()));
    read_values(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The size of `to_bytes()`.
  std::size_t nbytes() const;
  /// The bytes of the tensor's layout, padding included, as TT-NN stores them.
  std::vector<std::byte> to_bytes() const;
  /// `to_bytes` into a buffer of `nbytes()` bytes.
  void write_bytes(std::span<std::byte> out) const;

 private:
  struct Data {
    Data(std::shared_ptr<Storage> storage, DType dtype, Layout layout, const View& view,
         const Padding& padding);

    std::shared_ptr<Storage> storage;
    DType dtype;
    Layout layout;
    Padding padding;
    Shape shape;
    View view;

    /// How the elements were computed, if gradients flow to them.
    std::shared_ptr<autodiff::Node> node;
    /// The tensor that a view is of, and the number of its node when the view's was made.
    std::shared_ptr<Data> base;
    std::uint64_t base_sequence = 0;
    bool viewed_without_grad = false;
    /// A leaf's node while it requires no gradient, which keeps the one that it had.
    std::shared_ptr<autodiff::Node> frozen;
  };
  friend autodiff::Links;

  explicit Tensor(std::shared_ptr<Data> data) : data_(std::move(data)) {}
  void read_values(void* out, DType dtype) const;

  std::shared_ptr<Data> data_;
};

using Tensors = std::vector<Tensor>;

/// The values, cut short if there are many, then the shape, dtype and layout.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tilewise
