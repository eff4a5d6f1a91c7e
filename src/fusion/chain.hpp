#pragma once

#include <tilewise/primitives.hpp>

namespace tilewise::fusion {

/// An `Operand` that keeps its storage alive, and does not ask for its elements.
struct Source {
  std::shared_ptr<Storage> storage;
  DType dtype;
  View view;

  primitives::Operand operand() const { return {*storage, dtype, view}; }
  friend bool operator==(const Source&, const Source&) = default;
};

/// A program and its inputs, which all have the same extents.
struct Chain {
  Program program;
  std::vector<Source> sources;

  /// This chain with `inner` computed in the place of input `index`, if the program then fits.
  std::optional<Chain> joined(std::size_t index, const Chain& inner) const;
  /// The chain for the elements of `part`, where this one gives those of `whole`, if that can be
  /// said with views.
  std::optional<Chain> for_part(const View& whole, const View& part) const;
  /// Makes input `index` the first.
  void move_to_front(std::size_t index);
};

}  // namespace tilewise::fusion
