#include <pybind11/pybind11.h>

#include "bindings/loss.h"
#include "cpu/instruction_sets.h"

PYBIND11_MODULE(_cpu, module) {
  using namespace dhd;
  module.doc() = "The CPU kernels of dhd_kernels.";

  define_loss<int>(module,
                   [](const Call& call, int threads) { return instruction_set().run_loss(call, threads); });

  module.def("instruction_set", [] { return instruction_set().name; });
  module.def("use_instruction_set", &use_instruction_set);
  module.def("available_instruction_sets", [] {
    pybind11::list names;
    for (const InstructionSet& set : available_instruction_sets()) names.append(set.name);
    return names;
  });
#ifdef _OPENMP
  module.attr("openmp") = true;
#else
  module.attr("openmp") = false;
#endif
}
