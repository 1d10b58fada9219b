#pragma once

#include <cstdint>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace dhd {

// Calls f(begin, end) on shares of [0, items), each item being about `cost` elements of work.
// `threads` should be torch.get_num_threads(): the pool is torch's, and another size would rebuild it.
template <class F>
void parallel_for(int64_t items, [[maybe_unused]] int64_t cost, [[maybe_unused]] int threads, F f) {
#ifdef _OPENMP
  constexpr int64_t kWorthWakingThreads = 16384;
  if (threads > 1 && items > 1 && items * cost >= kWorthWakingThreads) {
#pragma omp parallel num_threads(threads)
    {
      const int64_t thread = omp_get_thread_num(), count = omp_get_num_threads();
      f(items * thread / count, items * (thread + 1) / count);
    }
    return;
  }
#endif
  f(0, items);
}

}  // namespace dhd
