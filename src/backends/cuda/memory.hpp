#pragma once

#include <tilewise/driver.hpp>

#include <memory>

namespace tilewise::cuda {

/// It makes no context on the GPU until it is first used.
std::unique_ptr<Driver> make_driver(int number);

}  // namespace tilewise::cuda
