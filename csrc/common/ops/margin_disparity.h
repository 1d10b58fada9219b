// clamp(1 - margin / rho, 0, 1)
#pragma once

#include "common/ops/margin.h"

namespace dhd::DHD_TARGET {

struct MarginDisparity : MarginOp<MarginDisparity> {
  static constexpr const char* kName = "margin_disparity";

  template <class Real>
  static DHD_DEVICE Score<Real> score(Real margin, Real rho) {
    const Real ramp = 1 - margin / rho;
    return {smaller(Real{1}, larger(Real{0}, ramp)), ramp > 0 && ramp < 1 ? -1 / rho : 0};
  }
};

}  // namespace dhd::DHD_TARGET
