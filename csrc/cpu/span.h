// A vector's worth of columns: the `at` of common/problem.h.
#pragma once

#include "common/problem.h"
#include "cpu/memory.h"
#include "cpu/simd.h"

namespace dhd::DHD_TARGET {

enum Fit { kWhole, kOverlapping, kShort };

// The last span of a row ends at the row's end and overlaps the one before it, so it needs no masked access.
// Only in a row shorter than a vector does it have spare lanes.
template <class Real, Fit Fits>
struct Span {
  using Value = Vector<Real>;
  using Integer = IntegerOf<Real>;

  int start;
  int first_new = start;
  int count = 0;  // of the row, known only to a short span

  // `value`, with `filler` in the lanes that are spare or were in the previous span.
  Value only_new(Value value, Real filler) const {
    if constexpr (Fits != kOverlapping) return only_used(value, filler);
    return lane_numbers<Integer>() >= Integer{first_new - start} ? value : broadcast(filler);
  }

  // `value`, with `filler` in the lanes that are spare.
  Value only_used(Value value, Real filler) const {
    if constexpr (Fits != kShort) return value;
    return lane_numbers<Integer>() < Integer{count} ? value : broadcast(filler);
  }

  template <class T>
  Value load(const T* array) const {
    return Fits == kShort ? load_first(array, count) : load_vector(array + start);
  }

  template <class T>
  void store(T* array, Value value) const {
    Fits == kShort ? store_first(array, count, value) : store_vector(array + start, value);
  }

  void replace(Real* array, Value value) const {
    store(array, lane_numbers<Integer>() >= Integer{first_new - start} ? value : load(array));
  }

  void add(Real* array, Value value) const { store(array, load(array) + only_new(value, 0)); }
};

// A value for each of the adjacent spans that a pass visits at once.
template <class Item, int Count>
struct Group {
  Item items[Count];

  template <class Merge>
  Item merged(Merge merge) const {
    if constexpr (Count == 1) {
      return items[0];
    } else {
      return merge(merge(items[0], items[1]), merge(items[2], items[3]));
    }
  }
};

template <class Item, class... Others>
Group(Item, Others...) -> Group<Item, 1 + sizeof...(Others)>;

// The group of f(item, span).
template <class Item, int Count, class F, class... At>
inline auto map(const Group<Item, Count>& group, F f, At... at) {
  const Item* item = group.items;
  return Group{f(*item++, at)...};
}

template <class First, class... Others>
inline int start_of(First first, Others...) {
  return first.start;
}

// The spans' values, with -infinity in column `skip`.
template <class T, class... At>
inline auto load_group(const Row<T>& row, int skip, At... at) {
  using Real = RealOf<T>;
  auto group = Group{at.load(row.head)...};
  if (row.prior)
    group = map(group, [&](auto a, auto span) { return row.combine(a, span.load(row.prior)); }, at...);
  if (__builtin_constant_p(skip) && skip == kNoColumn) return group;
  // A branch, since it is taken once a row and the vector units are what is scarce.
  const int offset = skip - start_of(at...);
  if (__builtin_expect(unsigned(offset) >= kLanes<Real> * sizeof...(at), true)) return group;
  const auto lanes = broadcast(IntegerOf<Real>{offset}) - lane_numbers<IntegerOf<Real>>();
  IntegerOf<Real> before = -kLanes<Real>;
  return map(
      group,
      [&](auto a, auto) { return lanes == (before += kLanes<Real>) ? broadcast(-kInfinity<Real>) : a; },
      at...);
}

template <class... At>
inline auto load_group(Blank, int, At...) {
  return Group{typename At::Value{}...};
}

// Fetches what lies some way on from the spans, since the processor's own prefetcher stops at each page's
// end.
template <class T, class... At>
[[gnu::always_inline]] inline void look_ahead(const T* array, At... at) {
  const int64_t start = start_of(at...) + kBytesAhead / sizeof(T);
  for (size_t line = 0; line < kLanes<RealOf<T>> * sizeof...(at); line += kCacheLine / sizeof(T)) {
    prefetch(array, start + line);
  }
}

template <class T, class... At>
[[gnu::always_inline]] inline void look_ahead(const Row<T>& row, At... at) {
  if (row.is_cached) return;
  look_ahead(row.head, at...);
  if (row.prior) look_ahead(row.prior, at...);
}

template <class... At>
[[gnu::always_inline]] inline void look_ahead(Blank, At...) {}

// Calls f(spans...) over `count` columns, four spans at a time where it can: each has a long chain of
// instructions that wait for one another.
template <class Real, class F>
inline void for_each_group(int count, F f) {
  using Whole = Span<Real, kWhole>;
  constexpr int kStep = kLanes<Real>;
  int start = 0;
  for (; start + 4 * kStep <= count; start += 4 * kStep) {
    f(Whole{start}, Whole{start + kStep}, Whole{start + 2 * kStep}, Whole{start + 3 * kStep});
  }
#pragma GCC unroll 1
  for (; start + kStep <= count; start += kStep) f(Whole{start});
  if (start == count) return;
  if (__builtin_expect(count < kStep, false)) return f(Span<Real, kShort>{0, 0, count});
  f(Span<Real, kOverlapping>{count - kStep, start});
}

}  // namespace dhd::DHD_TARGET
