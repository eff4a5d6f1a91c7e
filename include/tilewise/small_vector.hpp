#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>

namespace tilewise {

/// A vector of plain values that needs no allocation up to `Inline` of them. Shapes and views are
/// built on every call, and an allocation for each would cost more than a small op does.
template <class T, std::size_t Inline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted, so that `SmallVector{}` leaves the inline buffer untouched.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  explicit SmallVector(std::size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  template <std::forward_iterator It>
  SmallVector(It first, It last) {
    assign(first, last);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }
  ~SmallVector() { release(); }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T value) {
    reserve(size_ + 1);
    data_[size_++] = value;
  }
  void resize(std::size_t count) {
    reserve(count);
    for (std::size_t i = size_; i < count; ++i) std::construct_at(data_ + i);
    size_ = count;
  }
  void resize(std::size_t count, T value) {
    reserve(count);
    if (count > size_) std::fill(end(), data_ + count, value);
    size_ = count;
  }
  void insert_at(std::size_t position, T value) {
    reserve(size_ + 1);
    std::copy_backward(data_ + position, end(), end() + 1);
    data_[position] = value;
    ++size_;
  }
  void erase_at(std::size_t position) {
    std::copy(data_ + position + 1, end(), data_ + position);
    --size_;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  template <class It>
  void assign(It first, It last) {
    size_ = 0;
    reserve(static_cast<std::size_t>(std::distance(first, last)));
    for (; first != last; ++first) data_[size_++] = *first;
  }
  void reserve(std::size_t count) {
    if (count <= capacity_) [[likely]]
      return;
    T* grown = std::allocator<T>().allocate(2 * count);
    std::copy(begin(), end(), grown);
    release();
    data_ = grown;
    capacity_ = 2 * count;
  }
  void release() {
    if (data_ != reinterpret_cast<T*>(buffer_)) std::allocator<T>().deallocate(data_, capacity_);
  }

  alignas(T) std::byte buffer_[sizeof(T) * Inline];
  T* data_ = reinterpret_cast<T*>(buffer_);
  std::size_t size_ = 0;
  std::size_t capacity_ = Inline;
};

}  // namespace tilewise
