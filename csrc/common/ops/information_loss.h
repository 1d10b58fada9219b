// The means over rows of H = -sum(p log p) and of p = softmax(a).
//
// Each row of the workspace totals p over one group of rows. The groups depend only on the shape, so the mean
// prediction needs no atomics and is the same for any number of threads.
#pragma once

#include "common/problem.h"

namespace dhd::DHD_TARGET {

struct InformationLoss {
  static constexpr const char* kName = "information_loss";
  static constexpr int kTile = 256;
  enum Saved { kLargest, kSum, kMeanBelow };
  enum Output { kMeanEntropy, kMeanPrediction };

  template <class T>
  static DHD_DEVICE RealOf<T>* totals_of(const Problem<T>& problem, int group) {
    return static_cast<RealOf<T>*>(problem.workspace) + int64_t{group} * problem.classes;
  }

  // x = a - largest, kept finite so that x e^x is 0 for a masked class.
  template <class V, class Real>
  static DHD_DEVICE V below(V a, Real largest) {
    return finite_exponent(a - largest);
  }

  struct MeasureGroup {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int group) const {
      using Real = RealOf<T>;
      Real* totals = totals_of(problem, group);
      team.run(team.each(Blank{problem.classes}, [=](auto zero, auto at) { at.store(totals, zero); }));
      const auto first_row = [&](int64_t of) {
        return static_cast<int>(of * problem.rows / problem.workspace_rows);
      };
      const int start = first_row(group);
      const auto terms = team.memo(problem.classes);
      team.in_steps(
          Range{start, first_row(group + 1) - start},
          [&](int row) { return team.peak(problem.logits_row(row), kNoColumn); },
          [&](int row, auto peak) { return team.spread(problem.logits_row(row), peak, terms); },
          [&](int row, auto, Spread<Real> spread) {
            const Real scale = 1 / spread.sum;
            return team.each(problem.logits_row(row), [=](auto a, auto at) {
              at.add(totals, scale * terms.recall(at, [=] { return exp_nonpositive(a - spread.largest); }));
            });
          },
          [&](int row, auto, Spread<Real> spread, Done) {
            if (!team.leads()) return;
            problem.saved_values(kLargest)[row] = spread.largest;
            problem.saved_values(kSum)[row] = spread.sum;
            problem.saved_values(kMeanBelow)[row] = spread.moment / spread.sum;
          });
    }
  };

  // Item 0 averages the entropies, and each later item a tile of the classes.
  struct Average {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int item) const {
      using Real = RealOf<T>;
      if (item == 0) {
        store_mean(
            team, Row<Real>{problem.saved_values(kSum), problem.rows}, problem.output(kMeanEntropy),
            [&](auto sum, auto at) { return log_of_sum(sum) - at.load(problem.saved_values(kMeanBelow)); });
        return;
      }
      const int start = (item - 1) * kTile;
      const Real rows = larger(problem.rows, 1);
      const auto average = [&](auto total, auto at) {
        for (int group = 0; group < problem.workspace_rows; ++group) {
          total += at.load(totals_of(problem, group) + start);
        }
        at.store(problem.output(kMeanPrediction) + start, total / rows);
      };
      team.run(team.each(Blank{smaller(problem.classes - start, int{kTile})}, average));
    }
  };

  // With h and g the outputs' gradients, and w = g - h * x: dL/da = p * (w - sum(p * w)) / rows.
  struct DifferentiateRows : OverRange {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, Range rows) const {
      using Real = RealOf<T>;
      const Real h = *problem.output_gradient(kMeanEntropy);
      const Real* g = problem.output_gradient(kMeanPrediction);
      const auto weight_of = [=](auto a, auto at, Real largest) {
        return at.load(g) - h * below(a, largest);
      };
      const auto terms = team.memo(problem.classes), weights = team.memo(problem.classes, 1);
      team.in_steps(
          rows,
          [&](int row) {
            const Real largest = problem.saved_values(kLargest)[row];
            return team.sum(problem.logits_row(row), [=](auto a, auto at) {
              const auto term = exp_nonpositive(a - largest), weight = weight_of(a, at, largest);
              terms.note(at, term);
              weights.note(at, weight);
              return term * weight;
            });
          },
          [&](int row, Real weighted) {
            const Real largest = problem.saved_values(kLargest)[row], sum = problem.saved_values(kSum)[row];
            const Real offset = weighted / sum, scale = 1 / (sum * problem.rows);
            return team.write(
                problem.logits_row(row).again(), problem.gradient_row(row), [=](auto a, auto at) {
                  const auto term = terms.recall(at, [=] { return exp_nonpositive(a - largest); });
                  return scale * term *
                         (weights.recall(at, [=] { return weight_of(a, at, largest); }) - offset);
                });
          },
          [](int, Real, Done) {});
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    const int groups = problem.workspace_rows;
    const int tiles = (problem.classes + kTile - 1) / kTile;
    const int64_t rows_per_group = groups > 0 ? problem.rows / groups : 0;
    device.launch(MeasureGroup{}, problem, groups, problem.classes, rows_per_group);
    device.launch(Average{}, problem, 1 + tiles, int64_t{groups} * (tiles > 1 ? kTile : problem.classes));
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRows{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
