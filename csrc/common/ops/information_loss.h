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
  enum Saved { kLargest, kLogSum, kEntropy };
  enum Output { kMeanEntropy, kMeanPrediction };

  template <class T>
  static DHD_DEVICE RealOf<T>* totals_of(const Problem<T>& problem, int group) {
    return static_cast<RealOf<T>*>(problem.workspace) + int64_t{group} * problem.classes;
  }

  // p * x, where a masked class has p = 0 and an infinite x.
  template <class V>
  static DHD_DEVICE V weigh(V p, V x) {
    const V product = p * x;
    return p == 0 ? p : product;
  }

  struct MeasureGroup {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int group) const {
      using Real = RealOf<T>;
      Real* totals = totals_of(problem, group);
      team.each(problem.classes, [=](auto at) { at.store(totals, typename Team::Value{}); });
      const auto first_row = [&](int64_t of) {
        return static_cast<int>(of * problem.rows / problem.workspace_rows);
      };
      for (int row = first_row(group), end = first_row(group + 1); row < end; ++row) {
        const Row<T> logits = problem.logits_row(row);
        const Softmax<Real> softmax = team.softmax(logits, kNoColumn, problem.after(row));
        const Real log_sum = logarithm(softmax.sum);
        const Real entropy = team.sum(logits, [=](auto a, auto at) {
          const auto log_p = (a - softmax.largest) - log_sum;
          const auto p = exp_nonpositive(log_p);
          at.add(totals, p);
          return weigh(p, -log_p);
        });
        if (team.leads()) {
          problem.saved_values(kLargest)[row] = softmax.largest;
          problem.saved_values(kLogSum)[row] = log_sum;
          problem.saved_values(kEntropy)[row] = entropy;
        }
      }
    }
  };

  // Item 0 averages the entropies, and each later item a tile of the classes.
  struct Average {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int item) const {
      using Real = RealOf<T>;
      if (item == 0) {
        store_mean(team, Row<Real>{problem.saved_values(kEntropy), problem.rows},
                   problem.output(kMeanEntropy), [](auto entropy, auto) { return entropy; });
        return;
      }
      const int start = (item - 1) * kTile;
      const Real rows = larger(problem.rows, 1);
      team.each(smaller(problem.classes - start, int{kTile}), [&](auto at) {
        typename Team::Value total{};
        for (int group = 0; group < problem.workspace_rows; ++group) {
          total += at.load(totals_of(problem, group) + start);
        }
        at.store(problem.output(kMeanPrediction) + start, total / rows);
      });
    }
  };

  // With h and g the outputs' gradients: dL/da = p * (g - sum(p * g) - h * (log p + H)) / rows.
  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      using Real = RealOf<T>;
      const Row<T> logits = problem.logits_row(row);
      const Real largest = problem.saved_values(kLargest)[row];
      const Real log_sum = problem.saved_values(kLogSum)[row];
      const Real h = *problem.output_gradient(kMeanEntropy);
      const Real* g = problem.output_gradient(kMeanPrediction);
      const Real expected = team.sum(
          logits, [=](auto a, auto at) { return exp_nonpositive((a - largest) - log_sum) * at.load(g); });
      const Real offset = expected + h * problem.saved_values(kEntropy)[row];
      const Real weight = Real{1} / problem.rows;
      team.write(logits, problem.gradient_row(row), [=](auto a, auto at) {
        const auto log_p = (a - largest) - log_sum;
        return weight * weigh(exp_nonpositive(log_p), at.load(g) - offset - h * log_p);
      });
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
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
