// With z the log-odds of y: source = softplus(-z), and target = -log(e^-softplus(z) + eps).
#pragma once

#include "common/log_odds.h"
#include "common/sides.h"

namespace dhd::DHD_TARGET {

struct MddLoss {
  static constexpr const char* kName = "mdd_loss";

  struct MeasureRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      log_odds::measure(team, problem, row, team.argmax(problem.task_row(row), kNoColumn).column);
    }
  };

  struct AverageSide {
    double log_eps;

    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int side) const {
      const Range range = rows_of(problem, side);
      const auto shift = static_cast<RealOf<T>>(log_eps);
      const auto values = log_odds::of_all_rows(problem).slice(range.start, range.count);
      store_mean(team, values, problem.output(side), [=](auto z, auto) {
        return side == kSource ? softplus(-z) : -log_add_exp(-softplus(z), shift - decltype(z){});
      });
    }
  };

  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      using Real = RealOf<T>;
      const int side = row < problem.num_source ? kSource : kTarget;
      const Real z = problem.saved_values(log_odds::kValue)[row];
      const Real eps = static_cast<Real>(problem.constant);
      const Real rest = sigmoid(-z);  // 1 - p[y]
      // Without eps, the fraction is 1 even where `rest` underflows, unless every other class is masked.
      const Real damping = eps > 0 ? rest / (rest + eps) : z != kInfinity<Real>;
      const Real slope = side == kSource ? -rest : sigmoid(z) * damping;
      const Real weight = *problem.output_gradient(side) / rows_of(problem, side).count;
      log_odds::write_gradient(team, problem, row, weight * slope);
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    const double log_eps = problem.constant > 0 ? log(problem.constant) : kLowest<RealOf<T>>;
    device.launch(MeasureRow{}, problem, problem.rows, problem.classes);
    device.launch(AverageSide{log_eps}, problem, kSides, problem.rows);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
