#include <pybind11/pybind11.h>

#include "bindings/loss.h"
#include "cuda/losses.h"

namespace {

struct DeviceAndStream {
  int device;
  void* stream;

  explicit DeviceAndStream(dhd::Arguments& next) {
    dhd::Arguments parts = next.pair();
    device = parts.integer();
    stream = parts.address();
  }

  bool run(const dhd::Call& call) const { return dhd::cuda::run_loss(call, device, stream); }
};

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  using namespace dhd;
  module.doc() = "The CUDA kernels of dhd_kernels.";

  define_loss<DeviceAndStream>(module);

  module.def("supports", &cuda::supports);
  module.attr("architectures") = DHD_CUDA_ARCHITECTURES;
  module.attr("toolkit") = DHD_CUDA_TOOLKIT;
}
