#pragma once

// All ops.

#include <tilewise/operators.hpp>
#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/convolution.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/functions.hpp>
#include <tilewise/ops/indexing.hpp>
#include <tilewise/ops/logic.hpp>
#include <tilewise/ops/matmul.hpp>
#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/nn.hpp>
#include <tilewise/ops/reductions.hpp>
#include <tilewise/ops/updates.hpp>
#include <tilewise/ops/views.hpp>
