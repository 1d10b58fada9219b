// The rows of a batch are the source's, then the target's. A loss with two outputs has one mean for each.
#pragma once

#include "common/problem.h"

namespace dhd::DHD_TARGET {

enum Side { kSource, kTarget, kSides };

DHD_DEVICE Range rows_of(const Call& call, int side) {
  return side == kSource ? Range{0, call.num_source} : Range{call.num_source, call.rows - call.num_source};
}

}  // namespace dhd::DHD_TARGET
