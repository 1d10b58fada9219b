// A team's pass over one row, in 16-byte loads and stores wherever the addresses allow them.
#pragma once

#include <cstdint>

#include "common/problem.h"

namespace dhd::DHD_TARGET {

constexpr int kPackBytes = 16;

template <class T, int Size>
struct Pack {
  static constexpr int kSize = Size;
  T at[Size];
};

// The type through which a pack moves in one instruction.
template <class T, int Size>
using Carrier = std::conditional_t<Size == 1, T, uint4>;

template <class T, int Size, class Real>
DHD_DEVICE void store_pack(T* to, Pack<Real, Size> values, Real scale) {
  Pack<T, Size> elements;
  DHD_UNROLL
  for (int i = 0; i < Size; ++i) elements.at[i] = narrow<T>(scale * values.at[i]);
  *reinterpret_cast<Carrier<T, Size>*>(to) = bit_cast<Carrier<T, Size>>(elements);
}

// Loading and decoding are separate, so that a thread can ask for its next pack before it needs this one.
template <class T, int Size>
struct Fetched {
  Carrier<T, Size> head{};
  Carrier<T, Size> prior{};

  DHD_DEVICE void fetch(Blank, int) {}

  DHD_DEVICE void fetch(const Row<T>& row, int start) {
    head = *reinterpret_cast<const Carrier<T, Size>*>(row.head + start);
    if (row.prior) prior = *reinterpret_cast<const Carrier<T, Size>*>(row.prior + start);
  }

  DHD_DEVICE Pack<RealOf<T>, Size> decode(Blank) const { return {}; }

  DHD_DEVICE Pack<RealOf<T>, Size> decode(const Row<T>& row) const {
    const auto heads = bit_cast<Pack<T, Size>>(head);
    const auto priors = bit_cast<Pack<T, Size>>(prior);
    Pack<RealOf<T>, Size> values;
    // An absent prior stays zero, which spares a branch.
    const Row<T> weighted{row.head, row.count, row.prior, row.prior ? row.gamma : 0};
    DHD_UNROLL
    for (int i = 0; i < Size; ++i) values.at[i] = weighted.combine(widen(heads.at[i]), widen(priors.at[i]));
    return values;
  }
};

// Calls f(pack, its first column) on this thread's share of [begin, end), a whole number of packs.
template <class T, int Size, class Source, class F>
DHD_DEVICE void walk_range(const Source& row, int begin, int end, F& f) {
  const int step = blockDim.x * Size;
  int start = begin + threadIdx.x * Size;
  Fetched<T, Size> next;
  if (start < end) next.fetch(row, start);
  for (; start < end; start += step) {
    const Fetched<T, Size> current = next;
    if (start + step < end) next.fetch(row, start + step);
    f(current.decode(row), start);
  }
}

// The byte offset from a 16-byte boundary that some arrays share.
struct Phase {
  static constexpr int kUnknown = -1;
  int bytes = kUnknown;
  bool shared = true;

  DHD_DEVICE void include(const void* array) {
    if (!array) return;
    const int own = reinterpret_cast<uintptr_t>(array) % kPackBytes;
    shared = shared && (bytes == kUnknown || bytes == own);
    bytes = own;
  }

  DHD_DEVICE void include(Blank) {}

  template <class T>
  DHD_DEVICE void include(const Row<T>& row) {
    include(row.head);
    include(row.prior);
  }
};

// With an odd class count, rows start anywhere: single elements lead up to the first boundary and follow the
// last. If the arrays that f reads and writes meet boundaries at different columns, all elements go singly.
template <class Source, class T, class F>
DHD_DEVICE void walk(const Source& row, Gradient<T> written, F f) {
  constexpr int kSize = kPackBytes / sizeof(T);
  Phase phase;
  phase.include(row);
  phase.include(written.head);
  phase.include(written.prior);
  const int lead = (kPackBytes - phase.bytes) % kPackBytes / static_cast<int>(sizeof(T));
  const int packs_begin = phase.shared ? smaller(lead, row.count) : row.count;
  const int packs_end = packs_begin + (row.count - packs_begin) / kSize * kSize;
  walk_range<T, 1>(row, 0, packs_begin, f);
  walk_range<T, kSize>(row, packs_begin, packs_end, f);
  walk_range<T, 1>(row, packs_end, row.count, f);
}

}  // namespace dhd::DHD_TARGET
