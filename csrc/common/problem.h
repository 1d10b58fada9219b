// What an op is written against, so that one source serves the CPU and CUDA.
//
// An op is a sequence of stages. `device.launch(stage, problem, items, width, depth = 1)` runs
// `stage(team, problem, item)` for each independent item, which covers about `depth` rows of `width`
// elements. A team is the SIMD lanes of one CPU thread, or a group of CUDA threads. All its members make the
// same calls and get the same answers:
//
//   team.argmax(row, skip)             Best: the first largest value, or the first NaN
//   team.softmax(row, skip, upcoming)  Softmax: the largest value, and the sum of e^(a - largest)
//   team.memo(count, slot = 0)         room for a value a column; given to softmax, it gets the terms
//   team.sum(row, f)                   the sum of f(a, at)
//   team.write(row, gradient, f)       stores f(a, at); `row` may be a Blank
//   team.each(count, f)                calls f(at)
//   team.leads()                       true for the one member that stores the item's scalars
//
// Column `skip` counts as -infinity. `a` is a scalar or a vector, and `at` is where it lies:
// `at.except(column, special, value)`, `at.load(array)`, `at.store(array, value)`, `at.add(array, value)`.
// `memo.recall(at, compute)` gives what `memo.note(at, value)` was given, or computes it again. No order of
// summation depends on scheduling, so results repeat exactly.
#pragma once

#include "common/call.h"
#include "common/formats.h"
#include "common/math.h"

namespace dhd::DHD_TARGET {

constexpr int kNoColumn = -1, kMemoSlots = 2;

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

// One row of a = head + gamma * prior.
template <class T>
struct Row {
  const T* head;
  int count;
  const T* prior = nullptr;
  RealOf<T> gamma = 0;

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

  DHD_DEVICE Row slice(int start, int length) const {
    return {head + start, length, prior ? prior + start : nullptr, gamma};
  }
};

// The inputs' next rows, which a team may start to fetch. `task` and `prior` may be null.
template <class T>
struct Upcoming {
  const T* task;
  const T* head;
  const T* prior;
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
};

// Where dL/da goes: to `head` as it is, and to `prior` times gamma. Either may be null.
template <class T>
struct Gradient {
  T* head;
  T* prior;
  RealOf<T> gamma;
};

// A Call whose element type is known.
template <class T>
struct Problem : Call {
  using Real = RealOf<T>;

  DHD_DEVICE Row<T> task_row(int row) const { return {start_of(task, row), classes}; }

  DHD_DEVICE Row<T> logits_row(int row) const {
    return {start_of(head, row), classes, start_of(prior, row), static_cast<Real>(gamma)};
  }

  DHD_DEVICE Upcoming<T> after(int row) const {
    const int next = smaller(row + 1, rows - 1);
    return {start_of(task, next), start_of(head, next), start_of(prior, next)};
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

// Stores the mean of f over `values`, which is 0 when there are none.
template <class Team, class T, class F>
DHD_DEVICE void store_mean(const Team& team, Row<T> values, RealOf<T>* mean, F f) {
  const RealOf<T> total = team.sum(values, f);
  if (team.leads()) *mean = total / larger(values.count, 1);
}

}  // namespace dhd::DHD_TARGET
