// The log-odds of class y, z = a[y] - logsumexp(a without y). Since softmax(a)[y] = sigmoid(z), both -log
// p[y] and -log(1 - p[y]) are a softplus of z, and neither subtracts nearly equal numbers.
#pragma once

#include "common/problem.h"

namespace dhd::DHD_TARGET::log_odds {

// The gap is a[y] less the largest of the others. Averaging replaces it with the slope of the row's loss in
// z.
enum Saved { kGap, kLabel, kLargest, kSum, kSlope = kGap };

template <class T>
DHD_DEVICE RealOf<T> gap_of(const Problem<T>& problem, int row, int label, Softmax<RealOf<T>> others) {
  const RealOf<T> own = problem.logits_row(row)[label];
  // A softmax over +infinity is NaN in torch, and loss scalers rely on seeing it.
  return own == kInfinity<RealOf<T>> ? kNaN<RealOf<T>> : own - others.largest;
}

template <class T, class Real>
DHD_DEVICE void save(const Problem<T>& problem, int row, Real gap, int label, Softmax<Real> others) {
  problem.saved_values(kGap)[row] = gap;
  problem.saved_values(kLabel)[row] = label;
  problem.saved_values(kLargest)[row] = others.largest;
  problem.saved_values(kSum)[row] = others.sum;
}

// Stores the mean of loss(z) over `rows`, and saves each row's slope(z).
template <class Team, class T, class Loss, class Slope>
DHD_DEVICE void average(const Team& team, const Problem<T>& problem, Range rows, RealOf<T>* mean, Loss loss,
                        Slope slope) {
  const auto saved = [&](Saved slot) { return problem.saved_values(slot) + rows.start; };
  store_mean(team, Row<RealOf<T>>{saved(kGap), rows.count}, mean, [&](auto gap, auto at) {
    const auto z = gap - log_of_sum(at.load(saved(kSum)));
    at.replace(saved(kSlope), slope(z));
    return loss(z);
  });
}

// Writes weight * slope * dz/da, where dz/da is 1 at y and minus the softmax without y elsewhere.
template <class Team, class T>
DHD_DEVICE void write_gradient(const Team& team, const Problem<T>& problem, int row, RealOf<T> weight) {
  using Real = RealOf<T>;
  const Real slope = weight * problem.saved_values(kSlope)[row];
  if (slope == 0) {
    team.run(
        team.write(Blank{problem.classes}, problem.gradient_row(row), [](auto zero, auto) { return zero; }));
    return;
  }
  const int label = static_cast<int>(problem.saved_values(kLabel)[row]);
  const Real largest = problem.saved_values(kLargest)[row];
  const Real scale = -slope / problem.saved_values(kSum)[row];
  const auto others = [=](auto a, auto) { return scaled_exp(scale, a - largest); };
  team.run(team.write(problem.logits_row(row), problem.gradient_row(row), others, Entry<Real>{label, slope}));
}

}  // namespace dhd::DHD_TARGET::log_odds
