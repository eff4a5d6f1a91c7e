#pragma once

// The part of LibTorch's stable C ABI that the backend calls, found by name at run time.

#include <tilewise/dtype.hpp>

#include <optional>

namespace tilewise::aten {

using std::int32_t;
using std::int64_t;

/// LibTorch's `StableIValue`: the bits of a number, or a pointer that owns what it points to.
using Boxed = std::uint64_t;
using TensorHandle = struct OpaqueTensor*;
using ListHandle = struct OpaqueList*;

/// 2.13 is the first to give its error messages to a C caller. Newer ones adapt their operators'
/// arguments to the version that a call names.
inline constexpr std::uint64_t oldest_version = (2ULL << 56) | (13ULL << 48);

/// The address of one of LibTorch's functions. Throws if LibTorch is missing or too old.
void* symbol(const char* name);

/// Throws what LibTorch last caught on this thread.
[[noreturn]] void throw_last_error();

template <class Result>
Result ask(const char* getter) {
  return reinterpret_cast<Result (*)()>(symbol(getter))();
}

/// A function that returns a status, which this turns into an exception.
template <class... Args>
class Function {
 public:
  explicit Function(const char* name)
      : function_(reinterpret_cast<int32_t (*)(Args...)>(symbol(name))) {}

  void operator()(Args... args) const {
    if (function_(args...) != 0) throw_last_error();
  }
  /// For a destructor.
  void unchecked(Args... args) const { function_(args...); }

 private:
  int32_t (*function_)(Args...);
};

struct Abi {
  Abi();

  /// The data, rank, sizes, strides, offset, dtype, device type and device index.
  Function<void*, int64_t, const int64_t*, const int64_t*, int64_t, int32_t, int32_t, int32_t,
           TensorHandle*>
      tensor_from_blob{"aoti_torch_create_tensor_from_blob"};
  Function<TensorHandle> delete_tensor{"aoti_torch_delete_tensor_object"};
  Function<TensorHandle, void**> get_data{"aoti_torch_get_data_ptr"};
  Function<TensorHandle, int64_t*> get_rank{"aoti_torch_get_dim"};
  Function<TensorHandle, int64_t**> get_sizes{"aoti_torch_get_sizes"};
  Function<TensorHandle, int64_t**> get_strides{"aoti_torch_get_strides"};
  Function<TensorHandle, int64_t*> get_offset{"aoti_torch_get_storage_offset"};
  Function<TensorHandle, int64_t*> get_storage_size{"aoti_torch_get_storage_size"};

  /// A list does not own its items: they go to whoever reads them.
  Function<std::size_t, ListHandle*> new_list{"torch_new_list_reserve_size"};
  Function<ListHandle, Boxed> append{"torch_list_push_back"};
  Function<ListHandle, std::size_t*> get_length{"torch_list_size"};
  Function<ListHandle, std::size_t, Boxed*> get_item{"torch_list_get_item"};
  Function<ListHandle> delete_list{"torch_delete_list"};
  Function<Boxed**> new_optional{"torch_new_stable_ivalue"};

  /// Takes over the arguments on the stack, and leaves the results there.
  Function<const char*, const char*, Boxed*, std::uint64_t> dispatch{"torch_call_dispatcher"};

  // These borrow their arguments.
  Function<TensorHandle, TensorHandle, double, TensorHandle*> subtract{
      "aoti_torch_aten_subtract_Tensor"};
  Function<TensorHandle, int64_t, int64_t, int64_t, TensorHandle*> narrow{"aoti_torch_aten_narrow"};

  int32_t cpu = ask<int32_t>("aoti_torch_device_type_cpu");
  /// LibTorch's number for each dtype that it can compute with.
  std::array<std::optional<int32_t>, dtype_count> dtypes;
};

/// Throws, with the reason, for as long as there is no usable LibTorch.
const Abi& abi();

}  // namespace tilewise::aten
