// a[y] - a[rival], where the rival is the best class other than y.
#pragma once

#include "common/problem.h"

namespace dhd::DHD_TARGET {

template <class Real>
struct Score {
  Real value;
  Real slope;  // with respect to the margin
};

// An op that returns `Scorer::score(margin, constant)` for each row.
template <class Scorer>
struct MarginOp {
  enum Saved { kLabel, kRival, kSlope };

  struct MeasureRows : OverRange {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, Range rows) const {
      using Real = RealOf<T>;
      team.in_steps(
          rows, [&](int row) { return team.argmax(problem.task_row(row), kNoColumn); },
          [&](int row, Best<Real> y) { return team.argmax(problem.logits_row(row), y.column); },
          [&](int row, Best<Real> y, Best<Real> rival) {
            if (!team.leads()) return;
            const Real margin = problem.logits_row(row)[y.column] - rival.value;
            const Score<Real> score = Scorer::score(margin, static_cast<Real>(problem.constant));
            problem.output(0)[row] = score.value;
            problem.saved_values(kLabel)[row] = y.column;
            problem.saved_values(kRival)[row] = rival.column;
            problem.saved_values(kSlope)[row] = score.slope;
          });
    }
  };

  struct DifferentiateRow {
    template <class Team, class T>
    DHD_DEVICE void operator()(const Team& team, const Problem<T>& problem, int row) const {
      const int label = static_cast<int>(problem.saved_values(kLabel)[row]);
      const int rival = static_cast<int>(problem.saved_values(kRival)[row]);
      const RealOf<T> slope = problem.saved_values(kSlope)[row] * problem.output_gradient(0)[row];
      team.run(team.write(
          Blank{problem.classes}, problem.gradient_row(row), [](auto zero, auto) { return zero; },
          Entry<RealOf<T>>{rival, -slope}, Entry<RealOf<T>>{label, slope}));
    }
  };

  template <class Device, class T>
  static void forward(const Device& device, const Problem<T>& problem) {
    device.launch(MeasureRows{}, problem, problem.rows, problem.classes);
  }

  template <class Device, class T>
  static void backward(const Device& device, const Problem<T>& problem) {
    device.launch(DifferentiateRow{}, problem, problem.rows, problem.classes);
  }
};

struct Margin : MarginOp<Margin> {
  static constexpr const char* kName = "margin";

  template <class Real>
  static DHD_DEVICE Score<Real> score(Real margin, Real) {
    return {margin, 1};
  }
};

}  // namespace dhd::DHD_TARGET
