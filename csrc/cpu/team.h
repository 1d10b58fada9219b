// The team of common/problem.h as the SIMD lanes of one thread.
#pragma once

#include "common/problem.h"
#include "cpu/span.h"
#include "cpu/vector_math.h"

namespace dhd::DHD_TARGET {

template <class Real>
class SimdTeam {
 public:
  using Value = Vector<Real>;

  bool leads() const { return true; }

  template <class F>
  void each(int count, F f) const {
    for_each_span<Real>(0, count, f);
  }

  template <class T>
  Best<Real> argmax(Row<T> row, int skip) const {
    using Columns = Vector<IntegerOf<Real>>;
    Value best = broadcast(-kInfinity<Real>);
    Columns where = {};
    Columns has_nan = {};
    each(row.count, [&](auto at) {
      const Value a = at.only_new(load_without(at, row, skip), -kInfinity<Real>);
      where = a > best ? at.columns : where;
      best = larger(a, best);
      has_nan |= a != a;
    });
    const Value top = across_lanes(best, [](Value a, Value b) { return larger(a, b); });
    const Columns winners = (best == top ? where : Columns{} + row.count) | has_nan;
    const int column = across_lanes(winners, [](Columns a, Columns b) { return smaller(a, b); })[0];
    return column >= 0 ? Best<Real>{top[0], column} : first_nan(row, skip);
  }

  // Two passes: the second finds the row in cache, and an online softmax would take more exponentials.
  template <class T>
  Softmax<Real> softmax(Row<T> row, int skip, Upcoming<T> upcoming) const {
    Value best = broadcast(kLowest<Real>);
    each(row.count,
         [&](auto at) { best = larger(at.only_new(load_without(at, row, skip), kLowest<Real>), best); });
    const Value top = across_lanes(best, [](Value a, Value b) { return larger(a, b); });
    return {top[0], total(row.count, [&](auto at) {
              // Memory would otherwise idle during this pass.
              prefetch(upcoming.head, at.start);
              if (upcoming.task) prefetch(upcoming.task, at.start);
              if (upcoming.prior) prefetch(upcoming.prior, at.start);
              return exp_nonpositive(load_without(at, row, skip) - top);
            })};
  }

  template <class T, class F>
  Real sum(Row<T> row, F f) const {
    return total(row.count, [&](auto at) { return f(at.load(row), at); });
  }

  template <class Source, class T, class F>
  void write(Source row, Gradient<T> gradient, F f) const {
    each(row.count, [&](auto at) {
      const Value value = f(at.load(row), at);
      if (gradient.head) at.store(gradient.head, value);
      if (gradient.prior) at.store(gradient.prior, gradient.gamma * value);
    });
  }

 private:
  // Summing in blocks keeps the rounding error of 100,000 terms near that of a thousand.
  static constexpr int kBlock = 2048;

  template <class F>
  static Real total(int count, F f) {
    Value all = {};
    for (int begin = 0; begin < count; begin += kBlock) {
      Value block = {};
      for_each_span<Real>(begin, smaller(begin + kBlock, count),
                          [&](auto at) { block += at.only_new(f(at), 0); });
      all += block;
    }
    return across_lanes(all, [](Value a, Value b) { return a + b; })[0];
  }

  template <class At, class T>
  static Value load_without(const At& at, const Row<T>& row, int skip) {
    const Value a = at.load(row);
    if (__builtin_constant_p(skip) && skip == kNoColumn) return a;  // spares the comparison
    return at.is(skip) ? broadcast(-kInfinity<Real>) : a;
  }

  template <class T>
  static Best<Real> first_nan(Row<T> row, int skip) {
    int column = 0;
    while (column < row.count - 1 && (column == skip || row[column] == row[column])) ++column;
    return {kNaN<Real>, column};
  }
};

}  // namespace dhd::DHD_TARGET
