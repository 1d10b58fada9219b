// One back end's source as a library for ctypes, so that the tests can build it with their own flags.
#ifdef DHD_VECTOR_BYTES
#include "cpu/losses.cpp"
#define PLACE 2
#else
#include "cuda/losses.cu"
#define PLACE 0, nullptr
#endif

extern "C" bool run_loss(const char* op, bool backward, int dtype, int rows, int classes, dhd::Matrix task,
                         dhd::Matrix head, dhd::Matrix prior, int num_source, double gamma, double constant,
                         void* saved, void* first_output, void* second_output, void* grad_head,
                         void* grad_prior, void* workspace, int workspace_rows) {
  const dhd::Call call{op,
                       backward,
                       static_cast<dhd::Dtype>(dtype),
                       rows,
                       classes,
                       task,
                       head,
                       prior,
                       num_source,
                       gamma,
                       constant,
                       saved,
                       {first_output, second_output},
                       grad_head,
                       grad_prior,
                       workspace,
                       workspace_rows};
  return dhd::DHD_TARGET::run_loss(call, PLACE);
}
