// Passes over a row as values, so that several can share one loop.
#pragma once

#include <utility>

#include "common/known.h"
#include "common/problem.h"
#include "cpu/span.h"

namespace dhd::DHD_TARGET {

// visit(state, spans...) sees the row's `count` columns in order, and finish(state) is then the result.
template <class State, class Visit, class Finish>
struct [[nodiscard]] Pass {
  int count;
  State state;
  Visit visit;
  Finish finish;
};

template <class State, class Visit, class Finish>
Pass(int, State, Visit, Finish) -> Pass<State, Visit, Finish>;

// Each step works on the row after the next step's, and one loop makes all their passes. So arithmetic on a
// row in cache hides the reading of the next. A later step sees each span first, and one memo serves both.
template <class Real, class Input, class Step, class... Later>
struct Pipeline {
  using OwnPass = decltype(Input{}.give(std::declval<Step>(), 0));
  using Output = Known<Input, decltype(std::declval<OwnPass>().finish(std::declval<OwnPass>().state))>;

  Step step;
  Pipeline<Real, Output, Later...> later;
  Input input{};

  explicit Pipeline(Step first, Later... others) : step(first), later(others...) {}

  // This step is at item `index` of `rows`, which may lie outside them. Passes bring their own length.
  template <class... Visits>
  void turn(Range rows, int index, int /*count*/, Visits... earlier) {
    const bool is_due = index >= 0 && index < rows.count;
    OwnPass pass = input.give(step, rows.start + (is_due ? index : 0));
    const auto visit = [&](auto... at) {
      if (__builtin_expect(is_due, true)) pass.visit(pass.state, at...);
    };
    later.turn(rows, index - 1, pass.count, visit, earlier...);
    if (is_due) later.input = {input, pass.finish(pass.state)};
  }
};

// The last step makes no pass. The loop for the others runs here, where all their visits have arrived.
template <class Real, class Input, class Last>
struct Pipeline<Real, Input, Last> {
  Last last;
  Input input{};

  explicit Pipeline(Last step) : last(step) {}

  template <class... Visits>
  void turn(Range rows, int index, int count, Visits... visits) {
    if (index < rows.count - 1) for_each_group<Real>(count, [&](auto... at) { (visits(at...), ...); });
    if (index >= 0) input.give(last, rows.start + index);
  }
};

}  // namespace dhd::DHD_TARGET
