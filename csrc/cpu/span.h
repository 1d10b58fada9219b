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
  int first_new = start;
  int count = 0;  // of the row, known only to the last span

  Vector<Integer> columns() const { return lane_numbers<Integer>() + start; }

  // A branch, since it is taken once a row and the vector units are what is scarce.
  Value except(int column, Real special, Value value) const {
    if (__builtin_constant_p(column) && column == kNoColumn) return value;
    if (__builtin_expect(unsigned(column - start) >= kLanes<Real>, true)) return value;
    return columns() == Integer{column} ? broadcast(special) : value;
  }

  // `value`, with `filler` in the lanes that are spare or were in the previous span.
  Value only_new(Value value, Real filler) const {
    if constexpr (!IsLast) return value;
    const Value unseen = columns() >= Integer{first_new} ? value : broadcast(filler);
    return columns() < Integer{count} ? unseen : broadcast(filler);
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
    return row.prior ? row.combine(load(row.head), load(row.prior)) : load(row.head);
  }

  Value load(Blank) const { return Value{}; }

  // Fetches what lies some way on from this span, since the processor's own prefetcher stops at each page's
  // end.
  template <class T>
  void look_ahead(const T* array) const {
    if (array) prefetch(array, start + kBytesAhead / sizeof(T));
  }

  template <class T>
  void look_ahead(const Row<T>& row) const {
    prefetch(row.head, start + kBytesAhead / sizeof(T));
    look_ahead(row.prior);
  }

  void look_ahead(Blank) const {}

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
  constexpr int kStep = kLanes<Real>;
  int start = begin;
#pragma GCC unroll 2
  for (; start + kStep <= end; start += kStep) f(Span<Real, false>{start});
  if (start < end) f(Span<Real, true>{larger(end - kStep, 0), start, end});
}

}  // namespace dhd::DHD_TARGET
