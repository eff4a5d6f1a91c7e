#pragma once

// Calls of ATen's operators through its dispatcher.

#include "backends/torch/handle.hpp"

#include <bit>
#include <ranges>

namespace tilewise::aten {

/// As in `torch.ops.aten.NAME.OVERLOAD`, whose `_schema` gives the arguments.
struct Operator {
  const char* name;
  const char* overload = "";
};

inline Boxed box(bool value) { return static_cast<Boxed>(value); }
inline Boxed box(int64_t value) { return static_cast<Boxed>(value); }
inline Boxed box(double value) { return std::bit_cast<Boxed>(value); }
inline Boxed box(DType dtype) { return *abi().dtypes[static_cast<int>(dtype)]; }
inline Boxed box(const Operand& operand) { return std::bit_cast<Boxed>(Handle(operand).release()); }
inline Boxed box(const Tensor& tensor) { return std::bit_cast<Boxed>(Handle(tensor).release()); }

template <std::ranges::sized_range Items>
Boxed box(const Items& items) {
  ListHandle list = nullptr;
  abi().new_list(items.size(), &list);
  for (const auto& item : items) abi().append(list, box(item));
  return std::bit_cast<Boxed>(list);
}

template <class T>
Boxed box(const std::optional<T>& value) {
  if (!value) return 0;
  Boxed* cell = nullptr;
  abi().new_optional(&cell);
  *cell = box(*value);
  return std::bit_cast<Boxed>(cell);
}

inline Handle unbox_tensor(Boxed boxed) { return Handle(std::bit_cast<TensorHandle>(boxed)); }

/// The stack after the call, on which the caller owns the results. `args` are all of the schema's,
/// defaults too, and no fewer than its results.
auto dispatch(Operator op, const auto&... args) {
  std::array stack{box(args)...};
  abi().dispatch(op.name, op.overload, stack.data(), oldest_version);
  return stack;
}

/// Calls an operator that returns `count` tensors.
template <std::size_t count = 1>
std::array<Handle, count> call(Operator op, const auto&... args) {
  const auto stack = dispatch(op, args...);
  return [&]<std::size_t... i>(std::index_sequence<i...>) {
    return std::array{unbox_tensor(std::get<i>(stack))...};
  }(std::make_index_sequence<count>());
}

/// Calls an operator that returns a list of tensors.
std::vector<Handle> call_for_list(Operator op, const auto&... args) {
  const auto release = [](ListHandle list) { abi().delete_list.unchecked(list); };
  const std::unique_ptr<OpaqueList, decltype(release)> list(
      std::bit_cast<ListHandle>(dispatch(op, args...)[0]));
  std::size_t length = 0;
  abi().get_length(list.get(), &length);
  std::vector<Handle> tensors;
  tensors.reserve(length);
  for (std::size_t i = 0; i < length; ++i) {
    Boxed item = 0;
    abi().get_item(list.get(), i, &item);
    tensors.push_back(unbox_tensor(item));
  }
  return tensors;
}

}  // namespace tilewise::aten
