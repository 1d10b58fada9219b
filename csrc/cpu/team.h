// The team of common/problem.h as the SIMD lanes of one thread.
#pragma once

#include "common/problem.h"
#include "cpu/span.h"
#include "cpu/vector_math.h"

namespace dhd::DHD_TARGET {

// The memo of common/problem.h, with a whole vector for each span.
template <class Real>
struct StoredMemo {
  Real* values;

  template <class At>
  void note(At at, Vector<Real> value) const {
    store_vector(values + at.first_new, value);
  }

  template <class At, class F>
  Vector<Real> recall(At at, F) const {
    return load_vector(values + at.first_new);
  }
};

template <class Real>
class SimdTeam {
 public:
  using Value = Vector<Real>;

  SimdTeam() = default;
  SimdTeam(const SimdTeam&) = delete;
  ~SimdTeam() { delete[] scratch_; }

  // `count` must be the same throughout a launch.
  StoredMemo<Real> memo(int count, int slot = 0) const {
    const int spans = count / kStep + 1;
    if (!scratch_) scratch_ = new Value[kMemoSlots * spans];
    return {reinterpret_cast<Real*>(scratch_ + slot * spans)};
  }

  bool leads() const { return true; }

  template <class F>
  void each(int count, F f) const {
    for_each_span<Real>(0, count, f);
  }

  template <class T>
  Best<Real> argmax(Row<T> row, int skip) const {
    // Each lane's largest value, the start of its span, and a sum that shows any NaN.
    struct Leader {
      Value value;
      Columns start;
      Value sum;
    };
    const Leader best = fold(
        row, skip, Leader{broadcast(-kInfinity<Real>), {}, {}},
        [](Value a, int start) { return Leader{a, Columns{} + start, a}; },
        [](Leader a, Leader b) {
          return Leader{larger(b.value, a.value), b.value > a.value ? b.start : a.start, a.sum + b.sum};
        });
    const Value top = largest_lane(best.value);
    const Columns winners =
        best.value == top ? best.start + lane_numbers<IntegerOf<Real>>() : Columns{} + row.count;
    const int column =
        across_lanes(winners | (best.sum != best.sum), [](Columns a, Columns b) { return smaller(a, b); })[0];
    return column >= 0 ? Best<Real>{top[0], column} : argmax_by_column(row, skip);
  }

  // Two passes: the second finds the row in cache, and an online softmax would take more exponentials.
  template <class T, class Memo = NoMemo>
  Softmax<Real> softmax(Row<T> row, int skip, Upcoming<T> upcoming, Memo memo = {}) const {
    const Value top = largest_lane(fold(
        row, skip, broadcast(kLowest<Real>), [](Value a, int) { return a; },
        [](Value a, Value b) { return larger(b, a); }));
    return {top[0], total(row.count, [&](auto at) {
              // Memory would otherwise idle during this pass.
              prefetch(upcoming.head, at.start);
              if (upcoming.task) prefetch(upcoming.task, at.start);
              if (upcoming.prior) prefetch(upcoming.prior, at.start);
              const Value term = exp_nonpositive(load_without(at, row, skip) - top);
              memo.note(at, term);
              return term;
            })};
  }

  template <class T, class F>
  Real sum(Row<T> row, F f) const {
    return total(row.count, [&](auto at) {
      at.look_ahead(row);
      return f(at.load(row), at);
    });
  }

  template <class Source, class T, class F>
  void write(Source row, Gradient<T> gradient, F f) const {
    each(row.count, [&](auto at) {
      at.look_ahead(row);
      at.look_ahead(gradient.head);
      at.look_ahead(gradient.prior);
      const Value value = f(at.load(row), at);
      if (gradient.head) at.store(gradient.head, value);
      if (gradient.prior) at.store(gradient.prior, gradient.gamma * value);
    });
  }

 private:
  using Columns = Vector<IntegerOf<Real>>;
  using Whole = Span<Real, false>;
  static constexpr int kStep = kLanes<Real>, kGroup = 4 * kStep;
  // Summing in blocks keeps the rounding error of 100,000 terms near that of a thousand.
  static constexpr int kBlock = 2048;

  template <class F>
  static Real total(int count, F f) {
    Value all = {};
    for (int begin = 0; begin < count; begin += kBlock) {
      // Two sums take turns, so that neither waits for its last addition.
      Value older = {}, newer = {};
      for_each_span<Real>(begin, smaller(begin + kBlock, count), [&](auto at) {
        const Value next = older + at.only_new(f(at), 0);
        older = newer;
        newer = next;
      });
      all += older + newer;
    }
    return across_lanes(all, [](Value a, Value b) { return a + b; })[0];
  }

  // Folds leaf(a, start) over the spans with merge(earlier, later), which must not mind a repeated column.
  // Four spans are merged among themselves first, so that the result waits for itself a quarter as often.
  template <class T, class State, class Leaf, class Merge>
  static State fold(Row<T> row, int skip, State state, Leaf leaf, Merge merge) {
    const auto of = [&](auto at) {
      return leaf(at.only_new(load_without(at, row, skip), -kInfinity<Real>), at.start);
    };
    const auto pair = [&](int start) { return merge(of(Whole{start}), of(Whole{start + kStep})); };
    int start = 0;
    for (; start + kGroup <= row.count; start += kGroup) {
      for (int line = 0; line < kGroup; line += kCacheLine / sizeof(T)) Whole{start + line}.look_ahead(row);
      state = merge(state, merge(pair(start), pair(start + 2 * kStep)));
    }
    for_each_span<Real>(start, row.count, [&](auto at) { state = merge(state, of(at)); });
    return state;
  }

  template <class At, class T>
  static Value load_without(const At& at, const Row<T>& row, int skip) {
    return at.except(skip, -kInfinity<Real>, at.load(row));
  }

  // For a row whose sum is NaN, because it holds one or holds both infinities.
  template <class T>
  __attribute__((noinline, cold)) static Best<Real> argmax_by_column(Row<T> row, int skip) {
    Best<Real> best{-kInfinity<Real>, 0};
    for (int column = 0; column < row.count; ++column) {
      const Best<Real> own{row[column], column};
      if (column != skip && own.beats(best)) best = own;
    }
    return best;
  }

  static Value largest_lane(Value v) {
    return across_lanes(v, [](Value a, Value b) { return larger(a, b); });
  }

  mutable Value* scratch_ = nullptr;
};

}  // namespace dhd::DHD_TARGET
