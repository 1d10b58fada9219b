// The log-odds of class y, z = a[y] - logsumexp(a without y). Since softmax(a)[y] = sigmoid(z), both -log
// p[y] and -log(1 - p[y]) are a softplus of z, and neither subtracts nearly equal numbers.
#pragma once

#include "common/problem.h"

namespace dhd::DHD_TARGET::log_odds {

enum Saved { kValue, kLabel, kLargest, kSum };

template <class T, class Real>
DHD_DEVICE void save(const Problem<T>& problem, int row, Real z, int label, Softmax<Real> others) {
  problem.saved_values(kValue)[row] = z;
  problem.saved_values(kLabel)[row] = label;
  problem.saved_values(kLargest)[row] = others.largest;
  problem.saved_values(kSum)[row] = others.sum;
}

// Saves z for the class `label`.
template <class Team, class T>
DHD_DEVICE void measure(const Team& team, const Problem<T>& problem, int row, int label) {
  using Real = RealOf<T>;
  const Row<T> logits = problem.logits_row(row);
  const Softmax<Real> others = team.softmax(logits, label, problem.after(row));
  if (!team.leads()) return;
  // A softmax over +infinity is NaN in torch, and loss scalers rely on seeing it.
  const Real own = logits[label] == kInfinity<Real> ? kNaN<Real> : logits[label];
  save(problem, row, (own - others.largest) - logarithm(others.sum), label, others);
}

template <class T>
DHD_DEVICE Row<RealOf<T>> of_all_rows(const Problem<T>& problem) {
  return {problem.saved_values(kValue), problem.rows};
}

// Writes slope * dz/da, where dz/da is 1 at y and minus the softmax without y elsewhere.
template <class Team, class T>
DHD_DEVICE void write_gradient(const Team& team, const Problem<T>& problem, int row, RealOf<T> slope) {
  if (slope == 0) {
    team.write(Blank{problem.classes}, problem.gradient_row(row), [](auto zero, auto) { return zero; });
    return;
  }
  const int label = static_cast<int>(problem.saved_values(kLabel)[row]);
  const RealOf<T> largest = problem.saved_values(kLargest)[row];
  const RealOf<T> scale = -slope / problem.saved_values(kSum)[row];
  team.write(problem.logits_row(row), problem.gradient_row(row),
             [=](auto a, auto at) { return at.except(label, slope, scale * exp_nonpositive(a - largest)); });
}

}  // namespace dhd::DHD_TARGET::log_odds
