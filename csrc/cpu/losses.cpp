// Every loss for one instruction set. CMakeLists.txt compiles this file once for each.
#include "common/run.h"
#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace dhd::DHD_TARGET {
namespace {

// Flattened, so that no vector crosses a call. The copies cannot alias the outputs, so they stay in
// registers.
template <class Stage, class T>
__attribute__((flatten, noinline)) void run_items(Stage stage, Problem<T> problem, int begin, int end) {
  const SimdTeam<RealOf<T>> team;
  const Range items{begin, end - begin};
  // The commonest case gets a copy of its own, whose inner loops do not ask about the prior.
  if (std::is_same_v<T, float> && !problem.prior.data && !problem.grad_prior) {
    problem.prior.data = problem.grad_prior = nullptr;
    return run_stage(stage, team, problem, items);
  }
  run_stage(stage, team, problem, items);
}

struct Cpu {
  int threads;

  template <class Stage, class T>
  void launch(Stage stage, const Problem<T>& problem, int items, int64_t width, int64_t depth = 1) const {
    parallel_for(items, width * depth, threads,
                 [&](int begin, int end) { run_items(stage, problem, begin, end); });
  }
};

}  // namespace

bool run_loss(const Call& call, int threads) {
  const uint64_t element = call.dtype == Dtype::kFloat64 ? 8 : call.dtype == Dtype::kFloat32 ? 4 : 2;
  prefer_huge_pages(call.grad_head, element * call.rows * call.classes);
  prefer_huge_pages(call.grad_prior, element * call.rows * call.classes);
  return run(Cpu{threads}, call);
}

}  // namespace dhd::DHD_TARGET
