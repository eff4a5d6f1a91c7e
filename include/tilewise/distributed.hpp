#pragma once

// Tensors and training across processes. `tilewise.hpp` leaves these out.

#include <tilewise/distributed/collectives.hpp>
#include <tilewise/distributed/data_parallel.hpp>
#include <tilewise/distributed/mesh.hpp>
#include <tilewise/distributed/sharded_tensor.hpp>
#include <tilewise/distributed/sharding.hpp>
