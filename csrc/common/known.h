// What the steps of team.in_steps have found about one row so far. `give` calls the next step with it.
#pragma once

#include "common/target.h"

namespace dhd::DHD_TARGET {

struct NothingKnown {
  template <class Step, class... Later>
  DHD_DEVICE auto give(const Step& step, int row, Later... later) const {
    return step(row, later...);
  }
};

template <class Earlier, class Result>
struct Known {
  Earlier earlier;
  Result result;

  template <class Step, class... Later>
  DHD_DEVICE auto give(const Step& step, int row, Later... later) const {
    return earlier.give(step, row, result, later...);
  }
};

}  // namespace dhd::DHD_TARGET
