// The mean of softplus(-z), with z the student's log-odds of the teacher's class, or infinity in a dropped
// row.
#pragma once

#include "common/log_odds.h"

namespace dhd::DHD_TARGET {

struct ConsistencyLoss {
  static constexpr const char* kName = "consistency_loss";

  struct MeasureRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      using Real = RealOf<T>;
      const Row<T> teacher = problem.task_row(row);
      const Best<Real> best = team.argmax(teacher, kNoColumn);
      const Real sum = team.sum(teacher, [=](auto a, auto) { return exp_nonpositive(a - best.value); });
      if (1 / sum >= static_cast<Real>(problem.constant)) {
        log_odds::measure(team, problem, row, best.column);
        return;
      }
      // A dropped row still shows a student whose softmax is NaN, which is when its maximum is not finite.
      const Real top = team.argmax(problem.logits_row(row), kNoColumn).value;
      const Real z = top - top == 0 ? kInfinity<Real> : kNaN<Real>;
      if (team.leads()) log_odds::save(problem, row, z, 0, Softmax<Real>{0, 1});
    }
  };

  struct Average {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int) const {
      store_mean(team, log_odds::of_all_rows(problem), problem.output(0),
                 [](auto z, auto) { return softplus(-z); });
    }
  };

  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      const RealOf<T> slope = -sigmoid(-problem.saved_values(log_odds::kValue)[row]);
      log_odds::write_gradient(team, problem, row, slope * *problem.output_gradient(0) / problem.rows);
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    device.launch(MeasureRow{}, problem, problem.rows, problem.classes);
    device.launch(Average{}, problem, 1, problem.rows);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

}  // namespace dhd::DHD_TARGET
