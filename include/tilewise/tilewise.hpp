#pragma once

#include <tilewise/backend.hpp>
#include <tilewise/borrow.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/views.hpp>
#include <tilewise/runtime.hpp>
#include <tilewise/tensor.hpp>
