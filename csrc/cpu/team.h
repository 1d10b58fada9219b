// The team of common/problem.h as the SIMD lanes of one thread.
#pragma once

#include <utility>

#include "common/problem.h"
#include "cpu/span.h"
#include "cpu/steps.h"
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

  template <class AnyPass>
  auto run(AnyPass pass) const {
    for_each_group<Real>(pass.count, [&](auto... at) { pass.visit(pass.state, at...); });
    return pass.finish(pass.state);
  }

  template <class... Steps>
  void in_steps(Range rows, Steps... steps) const {
    if (rows.count == 0) return;
    Pipeline<Real, NothingKnown, Steps...> pipeline(steps...);
    const int turns = rows.count + sizeof...(steps) - 1;
    for (int index = 0; index < turns; ++index) pipeline.turn(rows, index, 0);
  }

  template <class Source, class F>
  auto each(Source row, F f) const {
    const auto visit = [=](Done, auto... at) {
      map(load_group(row, kNoColumn, at...), [&](Value a, auto span) { return f(a, span), Done{}; }, at...);
    };
    return Pass{row.count, Done{}, visit, [](Done done) { return done; }};
  }

  template <class T>
  auto argmax(Row<T> row, int skip) const {
    const auto visit = [=](Leader& best, auto... at) {
      int offset = -kStep;
      const auto leaf = [&](Value a, auto) { return Leader{a, Columns{} + (offset += kStep), a}; };
      Leader group = map(scan(row, skip, at...), leaf, at...).merged(first_largest);
      group.start += start_of(at...);
      best = first_largest(best, group);
    };
    const auto finish = [=](Leader best) {
      const Value top = largest_lane(best.value);
      const Columns winners =
          best.value == top ? best.start + lane_numbers<IntegerOf<Real>>() : Columns{} + row.count;
      const int column = across_lanes(winners | (best.sum != best.sum),
                                      [](Columns a, Columns b) { return smaller(a, b); })[0];
      return __builtin_expect(column >= 0, true) ? Best<Real>{top[0], column} : argmax_by_column(row, skip);
    };
    return Pass{row.count, Leader{broadcast(-kInfinity<Real>), Columns{}, Value{}}, visit, finish};
  }

  // A pass of its own: the next finds the row in cache, and an online softmax would take more exponentials.
  template <class T>
  auto peak(Row<T> row, int skip) const {
    const auto visit = [=](Value& top, auto... at) {
      top = larger(scan(row, skip, at...).merged([](Value a, Value b) { return larger(b, a); }), top);
    };
    return Pass{row.count, broadcast(kLowest<Real>), visit, [](Value top) { return largest_lane(top)[0]; }};
  }

  template <class T>
  auto softmax(Row<T> row, int skip, Real top) const {
    const auto visit = [=](Total& sum, auto... at) {
      const auto term = [=](Value a, auto) { return exp_nonpositive(a - top); };
      sum.add(map(load_group(row, skip, at...), term, at...), at...);
    };
    return Pass{row.count, Total{}, visit, [=](Total sum) { return Softmax<Real>{top, sum.value()}; }};
  }

  template <class T>
  auto spread(Row<T> row, Real top, StoredMemo<Real> memo) const {
    struct Totals {
      Total sum, moment;
    };
    const auto visit = [=](Totals& totals, auto... at) {
      const auto logits = load_group(row, kNoColumn, at...);
      const auto terms = map(logits, [=](Value a, auto) { return exp_nonpositive(a - top); }, at...);
      const Value* a = logits.items;
      const auto moment_of = [&](Value term, auto span) {
        memo.note(span, term);
        return term * finite_exponent(*a++ - top);
      };
      const auto moments = map(terms, moment_of, at...);
      totals.sum.add(terms, at...);
      totals.moment.add(moments, at...);
    };
    const auto finish = [=](Totals totals) {
      return Spread<Real>{{top, totals.sum.value()}, totals.moment.value()};
    };
    return Pass{row.count, Totals{}, visit, finish};
  }

  template <class T, class F>
  auto sum(Row<T> row, F f) const {
    const auto visit = [=](Total& sum, auto... at) {
      look_ahead(row, at...);
      sum.add(map(load_group(row, kNoColumn, at...), f, at...), at...);
    };
    return Pass{row.count, Total{}, visit, [](Total sum) { return sum.value(); }};
  }

  template <class Source, class T, class F, class... Entries>
  auto write(Source row, Gradient<T> gradient, F f, Entries... entries) const {
    const auto visit = [=](Done, auto... at) {
      look_ahead(row, at...);
      const auto values = map(load_group(row, kNoColumn, at...), f, at...);
      const auto store = [&](T* array, Real scale) {
        if (!array) return;
        look_ahead(array, at...);
        map(values, [&](Value value, auto span) { return span.store(array, scale * value), Done{}; }, at...);
      };
      store(gradient.head, 1);
      store(gradient.prior, gradient.gamma);
    };
    const auto finish = [=](Done done) {
      if (gradient.head) ((gradient.head[entries.column] = narrow<T>(entries.value)), ...);
      if (gradient.prior) ((gradient.prior[entries.column] = narrow<T>(gradient.gamma * entries.value)), ...);
      return done;
    };
    return Pass{row.count, Done{}, visit, finish};
  }

 private:
  using Columns = Vector<IntegerOf<Real>>;
  static constexpr int kStep = kLanes<Real>;

  // Each lane's largest value, the start of its span, and a sum that shows any NaN.
  struct Leader {
    Value value;
    Columns start;
    Value sum;
  };

  static Leader first_largest(Leader a, Leader b) {
    return {larger(b.value, a.value), b.value > a.value ? b.start : a.start, a.sum + b.sum};
  }

  // Summing in blocks keeps the rounding error of 100,000 terms near that of a thousand.
  struct Total {
    static constexpr int kBlock = 4096;
    Value all = broadcast(Real{0}), block = broadcast(Real{0});

    template <class Terms, class... At>
    void add(Terms terms, At... at) {
      const bool ends_block = sizeof...(at) > 1 && start_of(at...) % kBlock == kBlock - 4 * kStep;
      if (__builtin_expect(ends_block, false)) all += std::exchange(block, Value{});
      const auto once = [](Value term, auto span) { return span.only_new(term, 0); };
      block += map(terms, once, at...).merged([](Value a, Value b) { return a + b; });
    }

    Real value() const {
      return across_lanes(all + block, [](Value a, Value b) { return a + b; })[0];
    }
  };

  // A row's first reading, for a search that does not mind a repeated column.
  template <class T, class... At>
  static auto scan(Row<T> row, int skip, At... at) {
    look_ahead(row, at...);
    const auto used = [](Value a, auto span) { return span.only_used(a, -kInfinity<Real>); };
    return map(load_group(row, skip, at...), used, at...);
  }

  // For a row whose sum is NaN, because it holds one or holds both infinities.
  template <class T>
  static Best<Real> argmax_by_column(Row<T> row, int skip) {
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
