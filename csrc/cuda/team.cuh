// The team of common/problem.h as blockDim.x threads: a power of two, and either part of a warp or a whole
// block.
#pragma once

#include "common/known.h"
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

  // Here a pass is made as soon as it is described.
  template <class Result>
  DHD_DEVICE Result run(Result result) const {
    return result;
  }

  template <class... Steps>
  DHD_DEVICE void in_steps(Range rows, Steps... steps) const {
    for (int index = 0; index < rows.count; ++index) follow(rows.start + index, NothingKnown{}, steps...);
  }

  // A column always goes to the same thread, so at.add() needs no barrier between calls. Loads are single.
  template <class Source, class F>
  DHD_DEVICE Done each(Source row, F f) const {
    constexpr int kInFlight = 4;
    const int step = blockDim.x;
    for (int start = threadIdx.x; start < row.count; start += kInFlight * step) {
      Real a[kInFlight];
      DHD_UNROLL
      for (int i = 0; i < kInFlight; ++i) a[i] = start + i * step < row.count ? row[start + i * step] : 0;
      DHD_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (start + i * step < row.count) f(a[i], Column{start + i * step});
      }
    }
    return {};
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

  // A softmax finds its largest value as it goes.
  template <class T>
  DHD_DEVICE Done peak(Row<T>, int) const {
    return {};
  }

  template <class T>
  DHD_DEVICE Softmax<Real> softmax(Row<T> row, int skip, Done) const {
    const Spread<Real> own = share_of(row, skip);
    return {own.largest, total(own.sum)};
  }

  template <class T>
  DHD_DEVICE Spread<Real> spread(Row<T> row, Done, NoMemo) const {
    const Spread<Real> own = share_of(row, kNoColumn);
    return {{own.largest, total(own.sum)}, total(own.moment)};
  }

  template <class T, class F>
  DHD_DEVICE Real sum(Row<T> row, F f) const {
    Real own = 0;
    walk(row, Gradient<T>{}, [&](auto pack, int start) {
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) own += f(pack.at[i], Column{start + i});
    });
    return total(own);
  }

  template <class Source, class T, class F, class... Entries>
  DHD_DEVICE Done write(Source row, Gradient<T> gradient, F f, Entries... entries) const {
    walk(row, gradient, [&](auto pack, int start) {
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) {
        pack.at[i] = f(pack.at[i], Column{start + i});
        ((pack.at[i] = start + i == entries.column ? entries.value : pack.at[i]), ...);
      }
      if (gradient.head) store_pack(gradient.head + start, pack, Real{1});
      if (gradient.prior) store_pack(gradient.prior + start, pack, gradient.gamma);
    });
    return {};
  }

 private:
  struct Column {
    int index;

    DHD_DEVICE Real load(const Real* array) const { return array[index]; }
    DHD_DEVICE void store(Real* array, Real value) const { array[index] = value; }
    DHD_DEVICE void replace(Real* array, Real value) const { array[index] = value; }
    DHD_DEVICE void add(Real* array, Real value) const { array[index] += value; }
  };

  template <class Input, class Step, class... Later>
  static DHD_DEVICE void follow(int row, Input input, Step step, Later... later) {
    if constexpr (sizeof...(later) == 0) {
      input.give(step, row);
    } else {
      auto result = input.give(step, row);
      follow(row, Known<Input, decltype(result)>{input, result}, later...);
    }
  }

  // The same terms, measured from a `largest` that is no smaller.
  static DHD_DEVICE Spread<Real> rebased(Spread<Real> own, Real largest) {
    const Real factor = exp_nonpositive(own.largest - largest);
    return {{largest, own.sum * factor},
            (own.moment + own.sum * finite_exponent(own.largest - largest)) * factor};
  }

  // The row's largest value, and this thread's part of the sums, in one pass.
  template <class T>
  static DHD_DEVICE Spread<Real> share_of(Row<T> row, int skip) {
    Spread<Real> own{{kLowest<Real>, 0}, 0};
    walk(row, Gradient<T>{}, [&](auto pack, int start) {
      Real largest = own.largest;
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) {
        if (start + i == skip) pack.at[i] = -kInfinity<Real>;
        largest = larger(pack.at[i], largest);
      }
      own = rebased(own, largest);
      DHD_UNROLL
      for (int i = 0; i < pack.kSize; ++i) {
        const Real term = exp_nonpositive(pack.at[i] - largest);
        own.sum += term;
        own.moment += term * finite_exponent(pack.at[i] - largest);
      }
    });
    return rebased(own, reduce(own.largest, [](Real a, Real b) { return larger(a, b); }));
  }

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
