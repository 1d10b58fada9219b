// With z the log-odds of y: source = softplus(-z), and target = -log(e^-softplus(z) + eps).
#pragma once

#include "common/log_odds.h"
#include "common/sides.h"

namespace dhd::DHD_TARGET {

struct MddLoss {
  static constexpr const char* kName = "mdd_loss";

  struct MeasureRows : OverRange {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, Range rows) const {
      using Real = RealOf<T>;
      team.in_steps(
          rows, [&](int row) { return team.argmax(problem.task_row(row), kNoColumn); },
          [&](int row, Best<Real> y) { return team.peak(problem.logits_row(row), y.column); },
          [&](int row, Best<Real> y, auto peak) {
            return team.softmax(problem.logits_row(row), y.column, peak);
          },
          [&](int row, Best<Real> y, auto, Softmax<Real> others) {
            if (!team.leads()) return;
            log_odds::save(problem, row, log_odds::gap_of(problem, row, y.column, others), y.column, others);
          });
    }
  };

  struct AverageSide {
    double log_eps;

    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int side) const {
      using Real = RealOf<T>;
      using Value = typename Team::Value;
      const Real eps = static_cast<Real>(problem.constant);
      const Value shift = static_cast<Real>(log_eps) - Value{};
      const auto loss = [=](Value z) {
        return side == kSource ? softplus(-z) : -log_add_exp(-softplus(z), shift);
      };
      const auto slope = [=](Value z) {
        const Value rest = sigmoid(-z);  // 1 - p[y]
        if (side == kSource) return -rest;
        if (eps > 0) return sigmoid(z) * (rest / (rest + eps));
        // Without eps, the fraction is 1 even where `rest` underflows, unless every other class is masked.
        return z == kInfinity<Real> ? Value{} : sigmoid(z);
      };
      log_odds::average(team, problem, rows_of(problem, side), problem.output(side), loss, slope);
    }
  };

  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      const int side = row < problem.num_source ? kSource : kTarget;
      const RealOf<T> weight = *problem.output_gradient(side) / rows_of(problem, side).count;
      log_odds::write_gradient(team, problem, row, weight);
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    const double log_eps = problem.constant > 0 ? log(problem.constant) : kLowest<RealOf<T>>;
    device.launch(MeasureRows{}, problem, problem.rows, problem.classes);
    device.launch(AverageSide{log_eps}, problem, kSides, problem.rows);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
