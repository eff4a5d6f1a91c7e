#include "distributed/agreement.hpp"

#include "core/check.hpp"

#include <array>
#include <vector>

namespace tilewise::distributed {
namespace {

enum class State : std::uint8_t { ready, ended, value, index, type, memory, other };

/// A process's call, or why it makes none.
struct Stand {
  State state = State::ready;
  std::string words;
  int64_t own = 0;
};

template <class T>
std::vector<T> gathered(Transport& transport, const T& own) {
  std::vector<T> all(transport.size(), own);
  transport.all_gather(std::as_writable_bytes(std::span(all)));
  return all;
}

/// Each process's stand. Their words travel only if they differ.
std::vector<Stand> compare(Transport& transport, const Stand& own) {
  struct Digest {
    std::size_t hash;
    int64_t state;
    int64_t own;
  };
  const Digest digest{std::hash<std::string>()(own.words), static_cast<int64_t>(own.state),
                      own.own};
  std::vector<Stand> stands;
  bool alike = true;
  for (const Digest& it : gathered(transport, digest)) {
    stands.push_back({.state = static_cast<State>(it.state), .own = it.own});
    alike &= it.hash == digest.hash;
  }
  if (alike) return stands;
  std::array<char, 1024> words{};
  own.words.copy(words.data(), words.size() - 1);
  for (std::size_t i = 0; const auto& it : gathered(transport, words))
    stands[i++].words = it.data();
  return stands;
}

Stand stand_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const ValueError& error) {
    return {State::value, error.what()};
  } catch (const IndexError& error) {
    return {State::index, error.what()};
  } catch (const TypeError& error) {
    return {State::type, error.what()};
  } catch (const std::bad_alloc& error) {
    return {State::memory, error.what()};
  } catch (const std::exception& error) {
    return {State::other, error.what()};
  }
}

[[noreturn]] void fail_like(std::string_view op, std::size_t process, const Stand& stand) {
  if (stand.state == State::ended)
    fail<std::runtime_error>(op, "process {} has ended without calling it", process);
  const std::string what = fmt::format("{}: process {} failed: {}", op, process, stand.words);
  if (stand.state == State::value) throw ValueError(what);
  if (stand.state == State::index) throw IndexError(what);
  if (stand.state == State::type) throw TypeError(what);
  if (stand.state == State::memory) throw MemoryError(what);
  throw std::runtime_error(what);
}

}  // namespace

Ints agree(Transport& transport, std::string_view op, const Terms& terms) {
  const std::vector<Stand> stands =
      compare(transport, {.words = fmt::format("{}({})", op, terms.common), .own = terms.own});
  for (std::size_t i = 0; i < stands.size(); ++i) {
    if (stands[i].state != State::ready) fail_like(op, i, stands[i]);
  }
  Ints sizes;
  for (const Stand& stand : stands) {
    if (stand.words != stands[0].words) {
      fail(op, "the processes must agree, but process 0 calls {}, and process {} calls {}",
           stands[0].words, sizes.size(), stand.words);
    }
    sizes.push_back(stand.own);
  }
  return sizes;
}

void announce_failure(Transport& transport, const std::exception_ptr& error) {
  compare(transport, stand_of(error));
}

bool announce_end(Transport& transport) {
  return std::ranges::all_of(compare(transport, {.state = State::ended}),
                             [](const Stand& it) { return it.state == State::ended; });
}

}  // namespace tilewise::distributed
