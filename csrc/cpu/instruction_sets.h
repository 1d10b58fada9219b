// The choice, at run time, among the builds of the CPU kernels.
#pragma once

#include <string>
#include <vector>

#include "common/call.h"

namespace dhd {

// One build's entry points.
struct InstructionSet {
  const char* name;
  bool (*run_loss)(const Call& call, int threads);
};

// Those that this processor runs, the fastest first.
const std::vector<InstructionSet>& available_instruction_sets();

// The fastest, until another is chosen.
const InstructionSet& instruction_set();

// That one, except that a small call does without AVX-512 unless that was chosen by name.
const InstructionSet& instruction_set_for(const Call& call);

// Throws std::invalid_argument unless `name` is available, or is "auto".
void use_instruction_set(const std::string& name);

}  // namespace dhd
