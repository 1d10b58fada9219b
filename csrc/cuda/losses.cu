// Every loss on a GPU. The tests also compile this file for host threads, against their own cuda_runtime.h.
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "common/run.h"
#include "cuda/losses.h"
#include "cuda/team.cuh"

namespace dhd::DHD_TARGET {
namespace {

constexpr int kLongestShortRow = 1024;
constexpr int kShortRowBlock = 128;

// A block holds blockDim.y teams. With one item a team, 2^30 items stay within the grid's 2^31 - 1 blocks.
// Unless one block a multiprocessor is said to be enough, ptxas spills registers to fit more.
template <class Stage, class T>
__global__ void __launch_bounds__(kLargestBlock, 1) run_items(Stage stage, Problem<T> problem, int items) {
  const int item = blockIdx.x * blockDim.y + threadIdx.y;
  if (item < items) run_stage(stage, ThreadTeam<RealOf<T>>{}, problem, Range{item, 1});
}

__global__ void probe() {}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  throw std::runtime_error(std::string("dhd_kernels: CUDA error: ") + cudaGetErrorString(status));
}

// About four elements a thread up to a warp, and sixteen a thread in a block.
int team_size(int64_t width) {
  const bool is_short = width <= kLongestShortRow;
  const int64_t wanted = is_short ? std::min<int64_t>(width / 4, kWarp) : width / 16;
  int size = is_short ? 1 : 2 * kWarp;
  while (size < wanted && size < kLargestBlock) size *= 2;
  return size;
}

struct Gpu {
  cudaStream_t stream;

  template <class Stage, class T>
  void launch(Stage stage, Problem<T> problem, int items, int64_t width, int64_t /*depth*/ = 1) const {
    if (items == 0) return;
    const int size = team_size(width);
    // A team larger than a warp uses __syncthreads(), so it must be alone in its block.
    const int teams = size > kWarp ? 1 : std::min(kShortRowBlock / size, items);
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((items + teams - 1) / teams);
    config.blockDim = dim3(size, teams);
    config.stream = stream;
    check(cudaLaunchKernelEx(&config, run_items<Stage, T>, stage, problem, items));
  }
};

}  // namespace

bool supports(int device) {
  cudaFuncAttributes attributes;
  const bool loaded =
      cudaSetDevice(device) == cudaSuccess && cudaFuncGetAttributes(&attributes, probe) == cudaSuccess;
  cudaGetLastError();
  return loaded;
}

bool run_loss(const Call& call, int device, void* stream) {
  check(cudaSetDevice(device));
  return run(Gpu{static_cast<cudaStream_t>(stream)}, call);
}

}  // namespace dhd::DHD_TARGET
