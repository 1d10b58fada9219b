// What an op is written against, so that one source serves the CPU and CUDA.
//
// An op is a sequence of stages. `device.launch(stage, problem, items, width, depth = 1)` runs
// `stage(team, problem, item)` for each independent item, which covers about `depth` rows of `width`
// elements. A team is the SIMD lanes of one CPU thread, or a group of CUDA threads. All its members make the
// same calls and get the same answers. These describe a pass over one row, and say what it finds:
//
//   team.argmax(row, skip)                    Best: the first largest value, or the first NaN
//   team.peak(row, skip)                      what the next two must know beforehand
//   team.softmax(row, skip, peak)             Softmax: the largest value, and the sum of e^(a - largest)
//   team.spread(row, peak, memo)              Spread, and `memo` gets the terms
//   team.sum(row, f)                          the sum of f(a, at)
//   team.write(row, gradient, f, entries...)  Done: stores f(a, at), then each Entry
//   team.each(row, f)                         Done: calls f(a, at)
//
//   team.run(pass)                 makes the pass, and returns what it finds
//   team.in_steps(rows, steps...)  for each row of a Range, step(row, what its earlier steps found...)
//   team.memo(count, slot = 0)     room for a value a column
//   team.leads()                   true for the one member that stores the item's scalars
//
// Every step but the last returns a pass, all of one length, and has no effect of its own: the CPU also calls
// it for passes that it does not make.
//
// Column `skip` counts as -infinity. For write and each, `row` may be a Blank. `a` is a scalar or a vector,
// and `at` is where it lies: `at.load(array)` and `at.store(array, value)`. A column may come twice, so an
// array that the pass reads is changed by `at.replace(array, value)` or, in each, `at.add(array, value)`.
// `memo.recall(at, compute)` gives what `memo.note(at, value)` was given in the step before, or computes it
// again. No order of summation depends on scheduling, so results repeat exactly.
#pragma once

#include "common/call.h"
#include "common/formats.h"
#include "common/math.h"

namespace dhd::DHD_TARGET {

constexpr int kNoColumn = -1, kMemoSlots = 2;

struct Range {
  int start;
  int count;
};

// The base of a stage that takes a Range of items, and not one.
struct OverRange {};

struct Done {};

template <class Real>
struct Best {
  Real value;
  int column;

  DHD_DEVICE bool beats(Best other) const {
    if (value != value) return other.value == other.value || column < other.column;
    return value > other.value || (value == other.value && column < other.column);
  }
};

// `largest` is never below the lowest finite number, so a wholly masked row has sum 0 rather than NaN.
template <class Real>
struct Softmax {
  Real largest;
  Real sum;
};

// A Softmax, and the sum of x e^x, where x = a - largest.
template <class Real>
struct Spread : Softmax<Real> {
  Real moment;
};

// One row of a = head + gamma * prior.
template <class T>
struct Row {
  const T* head;
  int count;
  const T* prior = nullptr;
  RealOf<T> gamma = 0;
  bool is_cached = false;

  // Every pass must round `a` alike, or a - largest would not be 0 at a huge maximum.
  template <class V>
  DHD_DEVICE V combine(V head_value, V prior_value) const {
#ifdef __CUDACC__
    return fma(gamma, prior_value, head_value);
#else
    return head_value + gamma * prior_value;
#endif
  }

  DHD_DEVICE RealOf<T> operator[](int column) const {
    return prior ? combine(widen(head[column]), widen(prior[column])) : widen(head[column]);
  }

  // For a pass that follows another over the same row.
  DHD_DEVICE Row again() const { return {head, count, prior, gamma, true}; }

  DHD_DEVICE Row slice(int start, int length) const {
    return {head + start, length, prior ? prior + start : nullptr, gamma};
  }
};

// For a team that would rather compute a value again than keep it.
struct NoMemo {
  template <class At, class V>
  DHD_DEVICE void note(At, V) const {}

  template <class At, class F>
  DHD_DEVICE auto recall(At, F compute) const {
    return compute();
  }
};

// A row of zeros, for a gradient that does not depend on the logits.
struct Blank {
  int count;

  DHD_DEVICE float operator[](int) const { return 0; }
};

// Where dL/da goes: to `head` as it is, and to `prior` times gamma. Either may be null.
template <class T>
struct Gradient {
  T* head;
  T* prior;
  RealOf<T> gamma;
};

// One column of a gradient that is not like the others.
template <class Real>
struct Entry {
  int column;
  Real value;
};

// A Call whose element type is known.
template <class T>
struct Problem : Call {
  using Real = RealOf<T>;

  DHD_DEVICE Row<T> task_row(int row) const { return {start_of(task, row), classes}; }

  DHD_DEVICE Row<T> logits_row(int row) const {
    return {start_of(head, row), classes, start_of(prior, row), static_cast<Real>(gamma)};
  }

  DHD_DEVICE Gradient<T> gradient_row(int row) const {
    const int64_t start = int64_t{row} * classes;
    return {grad_head ? static_cast<T*>(grad_head) + start : nullptr,
            grad_prior ? static_cast<T*>(grad_prior) + start : nullptr, static_cast<Real>(gamma)};
  }

  DHD_DEVICE Real* saved_values(int slot) const { return static_cast<Real*>(saved) + int64_t{slot} * rows; }
  DHD_DEVICE Real* output(int index) const { return static_cast<Real*>(outputs[index]); }
  DHD_DEVICE const Real* output_gradient(int index) const { return output(index); }

 private:
  static DHD_DEVICE const T* start_of(Matrix matrix, int row) {
    return matrix.data ? static_cast<const T*>(matrix.data) + row * matrix.stride : nullptr;
  }
};

template <class Stage, class Team, class T>
DHD_DEVICE void run_stage(const Stage& stage, const Team& team, const Problem<T>& problem, Range items) {
  if constexpr (std::is_base_of_v<OverRange, Stage>) {
    stage(team, problem, items);
  } else {
    for (int item = 0; item < items.count; ++item) stage(team, problem, items.start + item);
  }
}

// Stores the mean of f over `values`, which is 0 when there are none.
template <class Team, class T, class F>
DHD_DEVICE void store_mean(const Team& team, Row<T> values, RealOf<T>* mean, F f) {
  const RealOf<T> total = team.run(team.sum(values, f));
  if (team.leads()) *mean = total / larger(values.count, 1);
}

}  // namespace dhd::DHD_TARGET
