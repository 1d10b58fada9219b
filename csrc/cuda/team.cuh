// The team of common/problem.h as blockDim.x threads: a power of two, and either part of a warp or a whole
// block.
#pragma once

#include "common/problem.h"
#include "cuda/walk.cuh"

namespace dhd::DHD_TARGET {

constexpr int kWarp = 32;
constexpr int kLargestBlock = 512;

template <class Real>
class ThreadTeam {
 public:
  using Value = Real;

  DHD_DEVICE bool leads() const { return threadIdx.x == 0; }
  DHD_DEVICE NoMemo memo(int, int = 0) const { return {}; }

  // Here and in sum(), a column always goes to the same thread, so at.add() needs no barrier between calls.
  template <class F>
  DHD_DEVICE void each(int count, F f) const {
    for (int column = threadIdx.x; column < count; column += blockDim.x) f(Column{column});
  }

  template <class T>
  DHD_DEVICE Best<Real> argmax(Row<T> row, int skip) const {
    // Column 0 is right for a row that is all -infinity, and anything larger replaces it.
    Best<Real> best{-kInfinity<Real>, 0};
    walk(row, Gradient<T>{}, [&](auto pack, int start) {
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) {
        // A thread meets its columns in rising order, so a tie, or a second NaN, changes nothing.
        const bool wins = !(pack.at[i] <= best.value) && best.value == best.value && start + i != skip;
        if (wins) best = {pack.at[i], start + i};
      }
    });
    return reduce(best, [](Best<Real> a, Best<Real> b) { return b.beats(a) ? b : a; });
  }

  // One pass: each thread rescales its sum whenever its maximum grows.
  template <class T>
  DHD_DEVICE Softmax<Real> softmax(Row<T> row, int skip, Upcoming<T>, NoMemo = {}) const {
    Softmax<Real> own{kLowest<Real>, 0};
    walk(row, Gradient<T>{}, [&](auto pack, int start) {
      Real largest = own.largest;
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) {
        if (start + i == skip) pack.at[i] = -kInfinity<Real>;
        largest = larger(pack.at[i], largest);
      }
      own = {largest, own.sum * exp_nonpositive(own.largest - largest)};
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) own.sum += exp_nonpositive(pack.at[i] - largest);
    });
    const Real largest = reduce(own.largest, [](Real a, Real b) { return larger(a, b); });
    return {largest, total(own.sum * exp_nonpositive(own.largest - largest))};
  }

  template <class T, class F>
  DHD_DEVICE Real sum(Row<T> row, F f) const {
    constexpr int kInFlight = 4;
    const int step = blockDim.x;
    Real own = 0;
    for (int start = threadIdx.x; start < row.count; start += kInFlight * step) {
      Real a[kInFlight];
      DHD_UNROLL
      for (int i = 0; i < kInFlight; ++i) a[i] = start + i * step < row.count ? row[start + i * step] : 0;
      DHD_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (start + i * step < row.count) own += f(a[i], Column{start + i * step});
      }
    }
    return total(own);
  }

  template <class Source, class T, class F>
  DHD_DEVICE void write(Source row, Gradient<T> gradient, F f) const {
    walk(row, gradient, [&](auto pack, int start) {
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) pack.at[i] = f(pack.at[i], Column{start + i});
      if (gradient.head) store_pack(gradient.head + start, pack, Real{1});
      if (gradient.prior) store_pack(gradient.prior + start, pack, gradient.gamma);
    });
  }

 private:
  struct Column {
    int index;

    DHD_DEVICE Real except(int column, Real special, Real value) const {
      return index == column ? special : value;
    }
    DHD_DEVICE Real load(const Real* array) const { return array[index]; }
    DHD_DEVICE void store(Real* array, Real value) const { array[index] = value; }
    DHD_DEVICE void add(Real* array, Real value) const { array[index] += value; }
  };

  // Only this team's lanes: its neighbours in the warp may have taken another branch, or finished.
  static DHD_DEVICE unsigned lane_mask() {
    if (blockDim.x >= kWarp) return 0xffffffffu;
    return ((1u << blockDim.x) - 1) << (threadIdx.y * blockDim.x % kWarp);
  }

  static DHD_DEVICE Real exchange(unsigned mask, Real value, int distance) {
    return __shfl_xor_sync(mask, value, distance);
  }

  static DHD_DEVICE Best<Real> exchange(unsigned mask, Best<Real> best, int distance) {
    return {__shfl_xor_sync(mask, best.value, distance), __shfl_xor_sync(mask, best.column, distance)};
  }

  // Every thread must end with the same bits, since the team goes on to branch on them.
  template <class Item, class Combine>
  static DHD_DEVICE Item reduce(Item item, Combine combine) {
    const unsigned mask = lane_mask();
    for (int distance = smaller<int>(blockDim.x, kWarp) / 2; distance > 0; distance /= 2) {
      item = combine(item, exchange(mask, item, distance));
    }
    // All take the leader's copy: a fused multiply-add could have rounded the others differently.
    if (blockDim.x <= kWarp) return exchange(mask, item, threadIdx.x);

    __shared__ Item of_warp[kLargestBlock / kWarp];
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = item;
    __syncthreads();
    item = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) item = combine(item, of_warp[warp]);
    __syncthreads();  // before the next reduction reuses the array
    return item;
  }

  static DHD_DEVICE Real total(Real own) {
    return reduce(own, [](Real a, Real b) { return a + b; });
  }
};

}  // namespace dhd::DHD_TARGET
