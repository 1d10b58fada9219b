// Hints that hide the cost of main memory. Neither changes a result.
#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "common/target.h"

namespace dhd::DHD_TARGET {

constexpr int kCacheLine = 64, kBytesAhead = 6144;

// Fetches `array[index]`. The index may lie beyond the array, since a prefetch never
// faults.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* array, int64_t index) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + index * sizeof(T)));
}

// malloc maps fresh pages for each buffer this large, and faulting them in 4 KiB at a time takes longer than
// the kernel that fills them. NumPy gives its large arrays the same advice.
inline void prefer_huge_pages([[maybe_unused]] void* buffer, [[maybe_unused]] uint64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20, kAlwaysMapped = 32 << 20;
  if (!buffer || bytes < kAlwaysMapped) return;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(buffer) + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (reinterpret_cast<uintptr_t>(buffer) + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace dhd::DHD_TARGET
