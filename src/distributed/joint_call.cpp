#include "distributed/joint_call.hpp"

#include <tilewise/distributed/collectives.hpp>

#include "core/check.hpp"
#include "distributed/world.hpp"

namespace tilewise::distributed {

void collective(std::string_view op, const std::function<Terms()>& check,
                const std::function<void(const Ints& sizes)>& work) {
  Terms terms;
  try {
    terms = check();
  } catch (const std::exception&) {
    refuse(op, std::current_exception());
    throw;
  }
  const Turn turn(op);
  const Ints sizes = agree(transport(), op, terms);
  try {
    work(sizes);
  } catch (const std::exception& error) {
    if (world_size() == 1) throw;
    fmt::print(stderr, "{}: process {} failed halfway: {}\n", op, rank(), error.what());
    abort();
  }
}

void refuse(std::string_view op, const std::exception_ptr& error) {
  const Turn turn(op);
  announce_failure(transport(), error);
}

void detail::refuse_call(std::string_view op, const std::string& reason) {
  refuse(op, std::make_exception_ptr(TypeError(reason)));
}

}  // namespace tilewise::distributed
