// source = softplus(-a) and target = softplus(a). The logits are one contiguous column, read here as a row.
#pragma once

#include "common/problem.h"
#include "common/sides.h"

namespace dhd::DHD_TARGET {

struct ScalarHeadLoss {
  static constexpr const char* kName = "scalar_head_loss";
  static constexpr int kTile = 4096;

  struct AverageSide {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int side) const {
      const Range range = rows_of(problem, side);
      const RealOf<T> sign = side == kSource ? -1 : 1;
      store_mean(team, problem.logits_row(0).slice(range.start, range.count), problem.output(side),
                 [=](auto a, auto) { return softplus(sign * a); });
    }
  };

  // Even items are the source's tiles and odd items the target's, so that no tile holds both.
  struct DifferentiateTile {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int item) const {
      const int side = item % kSides;
      const int offset = item / kSides * kTile;
      const Range range = rows_of(problem, side);
      if (offset >= range.count) return;
      const int start = range.start + offset;
      const RealOf<T> sign = side == kSource ? -1 : 1;
      const RealOf<T> weight = sign * *problem.output_gradient(side) / range.count;
      team.run(team.write(problem.logits_row(0).slice(start, smaller(range.count - offset, int{kTile})),
                          problem.gradient_row(start),
                          [=](auto a, auto) { return weight * sigmoid(sign * a); }));
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    device.launch(AverageSide{}, problem, kSides, problem.rows);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    const int targets = problem.rows - problem.num_source;
    const int longest = targets > problem.num_source ? targets : problem.num_source;
    const int tiles = (longest + kTile - 1) / kTile;
    device.launch(DifferentiateTile{}, problem, kSides * tiles, tiles > 1 ? kTile : longest);
  }
};

}  // namespace dhd::DHD_TARGET
