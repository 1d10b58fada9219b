// The list of ops, and the step from a Call's run-time name and dtype to compiled code.
#pragma once

#include <cstring>

#include "common/ops/consistency_loss.h"
#include "common/ops/information_loss.h"
#include "common/ops/margin.h"
#include "common/ops/margin_disparity.h"
#include "common/ops/mdd_loss.h"
#include "common/ops/scalar_head_loss.h"

namespace dhd::DHD_TARGET {

template <class Op, class T, class Device>
bool run_if_named(const Device& device, const Call& call) {
  if (strcmp(call.op, Op::kName) != 0) return false;
  const Problem<T> problem{call};
  call.backward ? Op::backward(device, problem) : Op::forward(device, problem);
  return true;
}

template <class... Ops, class Device>
bool run_one_of(const Device& device, const Call& call) {
  switch (call.dtype) {
    case Dtype::kFloat32:
      return (run_if_named<Ops, float>(device, call) || ...);
    case Dtype::kFloat64:
      return (run_if_named<Ops, double>(device, call) || ...);
    case Dtype::kBFloat16:
      return (run_if_named<Ops, BFloat16>(device, call) || ...);
    case Dtype::kFloat16:
      return (run_if_named<Ops, Float16>(device, call) || ...);
  }
  return false;
}

// False if no op has the call's name and dtype.
template <class Device>
bool run(const Device& device, const Call& call) {
  return run_one_of<MddLoss, Margin, MarginDisparity, ScalarHeadLoss, InformationLoss, ConsistencyLoss>(
      device, call);
}

}  // namespace dhd::DHD_TARGET
