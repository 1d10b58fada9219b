#include <pybind11/pybind11.h>

#include "bindings/loss.h"
#include "cpu/instruction_sets.h"

namespace {

struct Threads {
  int count;

  explicit Threads(dhd::Arguments& next) : count(next.integer()) {}
  bool run(const dhd::Call& call) const { return dhd::instruction_set_for(call).run_loss(call, count); }
};

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  using namespace dhd;
  module.doc() = "The CPU kernels of dhd_kernels.";

  define_loss<Threads>(module);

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
