// The mean of softplus(-z), with z the student's log-odds of the teacher's class, or infinity in a dropped
// row.
#pragma once

#include "common/log_odds.h"

namespace dhd::DHD_TARGET {

struct ConsistencyLoss {
  static constexpr const char* kName = "consistency_loss";

  // The sum of rough exponentials decides, unless it leaves the confidence too near the threshold.
  template <class Team, class T, class Real>
  static DHD_DEVICE bool is_confident(const Team& team, Row<T> teacher, Real largest, Real rough_sum,
                                      Real threshold) {
    constexpr Real kRounding = 1e-4;
    if (largest - largest != 0) return false;
    if (threshold * (1 + (rough_sum - 1) * (1 / kRoughLow)) < 1 - kRounding) return true;
    if (threshold * (1 + (rough_sum - 1) * (1 / kRoughHigh)) > 1 + kRounding) return false;
    const auto term = [=](auto a, auto) { return exp_nonpositive(a - largest); };
    return 1 / team.run(team.sum(teacher.again(), term)) >= threshold;
  }

  struct MeasureRows : OverRange {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, Range rows) const {
      using Real = RealOf<T>;
      const auto threshold = static_cast<Real>(problem.constant);
      team.in_steps(
          rows, [&](int row) { return team.argmax(problem.task_row(row), kNoColumn); },
          [&](int row, Best<Real> y) {
            return team.sum(problem.task_row(row).again(),
                            [=](auto a, auto) { return rough_exp(a - y.value); });
          },
          [&](int row, Best<Real> y, Real) { return team.peak(problem.logits_row(row), y.column); },
          [&](int row, Best<Real> y, Real, auto peak) {
            return team.softmax(problem.logits_row(row), y.column, peak);
          },
          [&](int row, Best<Real> y, Real rough_sum, auto, Softmax<Real> others) {
            const bool is_kept = is_confident(team, problem.task_row(row), y.value, rough_sum, threshold);
            if (!team.leads()) return;
            const Real gap = log_odds::gap_of(problem, row, y.column, others);
            // A dropped row still shows a student whose softmax is NaN.
            const bool is_nan =
                gap != gap || others.sum != others.sum || (others.sum == 0 && gap == -kInfinity<Real>);
            log_odds::save(problem, row, is_kept || is_nan ? gap : kInfinity<Real>, y.column, others);
          });
    }
  };

  struct Average {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int) const {
      log_odds::average(
          team, problem, Range{0, problem.rows}, problem.output(0), [](auto z) { return softplus(-z); },
          [](auto z) { return -sigmoid(-z); });
    }
  };

  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      log_odds::write_gradient(team, problem, row, *problem.output_gradient(0) / problem.rows);
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    device.launch(MeasureRows{}, problem, problem.rows, problem.classes);
    device.launch(Average{}, problem, 1, problem.rows);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
