// Enough of CUDA to run csrc/cuda on the host: one real thread per CUDA thread, and one block at a time.
// It aborts on what hardware leaves undefined: a lane outside its shuffle's mask, a partner that is not in
// the mask, and a barrier or shuffle that some thread never reaches. UBSan checks the alignment of uint4.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#define __global__
#define __launch_bounds__(threads, blocks)
#define __shared__ static

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline thread_local dim3 threadIdx, blockIdx, blockDim;

namespace shim {

inline void require(bool condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "CUDA shim: %s\n", complaint);
  abort();
}

class Barrier {
 public:
  void wait(unsigned threads) {
    std::unique_lock lock(mutex_);
    const unsigned round = round_;
    if (++arrived_ == threads) {
      arrived_ = 0;
      ++round_;
      lock.unlock();
      released_.notify_all();
      return;
    }
    const bool all_came = released_.wait_for(lock, std::chrono::minutes(5), [&] { return round_ != round; });
    require(all_came, "some thread never reached a barrier or a shuffle");
  }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  unsigned arrived_ = 0, round_ = 0;
};

// The lanes of one warp that share a mask. Shuffles alternate between two sets of slots, so one barrier does.
struct LaneGroup {
  Barrier barrier;
  unsigned char slots[2][32][8];
  unsigned shuffles[32] = {};
};

struct Block {
  Barrier sync, end;
  std::mutex mutex;
  std::map<std::pair<unsigned, unsigned>, LaneGroup> groups;

  LaneGroup& group(unsigned warp, unsigned mask) {
    const std::lock_guard lock(mutex);
    return groups[{warp, mask}];
  }
};

inline thread_local Block* block;

}  // namespace shim

inline void __syncthreads() { shim::block->sync.wait(blockDim.x * blockDim.y); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned lane = thread % 32, partner = lane ^ distance;
  shim::require(mask >> lane & 1, "a lane is not in its own shuffle's mask");
  shim::require(partner < 32 && (mask >> partner & 1), "a shuffle reads a lane outside its mask");
  shim::LaneGroup& group = shim::block->group(thread / 32, mask);
  auto& slots = group.slots[group.shuffles[lane]++ % 2];
  memcpy(slots[lane], &value, sizeof(T));
  group.barrier.wait(__builtin_popcount(mask));
  memcpy(&value, slots[partner], sizeof(T));
  return value;
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
using cudaStream_t = void*;
struct cudaFuncAttributes {};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)()) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }

namespace shim {

// Not a template, so that the threading compiles once rather than once a kernel.
inline cudaError_t run_grid(const cudaLaunchConfig_t& config, void (*body)(const void*),
                            const void* closure) {
  const unsigned threads = config.blockDim.x * config.blockDim.y;
  if (threads == 0 || threads > 1024 || config.gridDim.x == 0 || config.gridDim.x > 0x7fffffff) {
    return cudaErrorInvalidConfiguration;
  }
  Block shared;
  std::vector<std::thread> pool;
  for (unsigned thread = 0; thread < threads; ++thread) {
    pool.emplace_back([&, thread] {
      block = &shared;
      blockDim = config.blockDim;
      threadIdx = dim3(thread % blockDim.x, thread / blockDim.x, 0);
      for (blockIdx = dim3(0, 0, 0); blockIdx.x < config.gridDim.x; ++blockIdx.x) {
        if (blockIdx.x > 0) shared.end.wait(threads);
        body(closure);
      }
    });
  }
  for (std::thread& thread : pool) thread.join();
  return cudaSuccess;
}

}  // namespace shim

template <class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...),
                               Arguments... arguments) {
  const auto call = [&] { kernel(arguments...); };
  return shim::run_grid(
      *config, [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); }, &call);
}
