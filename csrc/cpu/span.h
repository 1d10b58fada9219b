// A vector's worth of columns: the `at` of common/problem.h.
#pragma once

#include "common/problem.h"
#include "cpu/memory.h"
#include "cpu/simd.h"

namespace dhd::DHD_TARGET {

// The last span of a row ends at the row's end and overlaps the one before it, so it needs no masked access.
// Only in a row shorter than a vector does it have spare lanes, and then it goes through a buffer.
template <class Real, bool IsLast>
struct Span {
  using Value = Vector<Real>;
  using Integer = IntegerOf<Real>;

  int start;
  Vector<Integer> columns;
  int first_new = 0;  // these two matter only in the last span
  int count = 0;

  auto is(int column) const { return columns == Integer{column}; }

  // `value`, with `filler` in the lanes that are spare or were in the previous span.
  Value only_new(Value value, Real filler) const {
    if constexpr (!IsLast) return value;
    const Value unseen = columns >= Integer{first_new} ? value : broadcast(filler);
    return columns < Integer{count} ? unseen : broadcast(filler);
  }

  template <class T>
  Value load(const T* array) const {
    if (!is_short()) return load_vector(array + start);
    T buffer[kLanes<Real>] = {};
    copy_short(array, buffer);
    return load_vector(buffer);
  }

  template <class T>
  Value load(const Row<T>& row) const {
    // The processor's own prefetcher stops at each page boundary.
    constexpr int kAhead = 2048 / sizeof(T);
    prefetch(row.head, start + kAhead);
    if (!row.prior) return load(row.head);
    prefetch(row.prior, start + kAhead);
    return row.combine(load(row.head), load(row.prior));
  }

  Value load(Blank) const { return Value{}; }

  template <class T>
  void store(T* array, Value value) const {
    if (!is_short()) return store_vector(array + start, value);
    T buffer[kLanes<Real>];
    store_vector(buffer, value);
    copy_short(buffer, array);
  }

  void add(Real* array, Value value) const { store(array, load(array) + only_new(value, 0)); }

 private:
  bool is_short() const { return IsLast && count < kLanes<Real>; }

  template <class T>
  void copy_short(const T* from, T* to) const {
    memcpy(to, from, count * sizeof(T));
  }
};

// Calls f(span) over columns [begin, end), where `begin` is a multiple of the lane count.
template <class Real, class F>
inline void for_each_span(int begin, int end, F f) {
  using Integer = IntegerOf<Real>;
  constexpr int kStep = kLanes<Real>;
  int start = begin;
  for (auto columns = lane_numbers<Integer>() + begin; start + kStep <= end;
       start += kStep, columns += kStep) {
    f(Span<Real, false>{start, columns});
  }
  if (start < end) {
    const int last = larger(end - kStep, 0);
    f(Span<Real, true>{last, lane_numbers<Integer>() + last, start, end});
  }
}

}  // namespace dhd::DHD_TARGET
