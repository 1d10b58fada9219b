// The Python signature of a loss, which both extensions share. Tensors arrive as addresses: nothing links
// torch.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "common/call.h"

namespace dhd {

using Address = uintptr_t;

inline void* pointer(Address address) { return reinterpret_cast<void*>(address); }

// Defines module.loss(), which calls run(call, place). `Place` says where to run: threads, or device and
// stream.
template <class Place, class Run>
void define_loss(pybind11::module_& module, Run run) {
  using Strided = std::pair<Address, int64_t>;
  module.def(
      "loss",
      [run](Place place, const std::string& op, bool backward, int dtype, int rows, int classes, Strided task,
            Strided head, Strided prior, int num_source, double gamma, double constant, Address saved,
            Address first_output, Address second_output, Address grad_head, Address grad_prior,
            Address workspace, int workspace_rows) {
        const auto matrix = [](Strided strided) { return Matrix{pointer(strided.first), strided.second}; };
        const Call call{op.c_str(),
                        backward,
                        static_cast<Dtype>(dtype),
                        rows,
                        classes,
                        matrix(task),
                        matrix(head),
                        matrix(prior),
                        num_source,
                        gamma,
                        constant,
                        pointer(saved),
                        {pointer(first_output), pointer(second_output)},
                        pointer(grad_head),
                        pointer(grad_prior),
                        pointer(workspace),
                        workspace_rows};
        if (!run(call, place))
          throw std::invalid_argument("this build has no kernel for " + op + " in that dtype");
      },
      pybind11::call_guard<pybind11::gil_scoped_release>(),
      "Runs one pass of one loss. The arguments after the first are the fields of Call, and are not "
      "checked.");
}

}  // namespace dhd
