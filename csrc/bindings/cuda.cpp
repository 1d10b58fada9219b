#include <pybind11/pybind11.h>

#include "bindings/loss.h"
#include "cuda/losses.h"

PYBIND11_MODULE(_cuda, module) {
  using namespace dhd;
  module.doc() = "The CUDA kernels of dhd_kernels.";

  using DeviceAndStream = std::pair<int, Address>;
  define_loss<DeviceAndStream>(module, [](const Call& call, DeviceAndStream place) {
    return cuda::run_loss(call, place.first, pointer(place.second));
  });

  module.def("supports", &cuda::supports);
  module.attr("architectures") = DHD_CUDA_ARCHITECTURES;
  module.attr("toolkit") = DHD_CUDA_TOOLKIT;
}
