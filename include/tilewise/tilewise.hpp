#pragma once

#include <tilewise/autodiff.hpp>
#include <tilewise/backend.hpp>
#include <tilewise/borrow.hpp>
#include <tilewise/files.hpp>
#include <tilewise/fusion.hpp>
#include <tilewise/nn.hpp>
#include <tilewise/ops.hpp>
#include <tilewise/optim.hpp>
#include <tilewise/runtime.hpp>
#include <tilewise/tensor.hpp>
