#include "cpu/instruction_sets.h"

#include <atomic>
#include <stdexcept>

namespace dhd {

#define DHD_DECLARE_BUILD(target)                      \
  namespace target {                                   \
  bool run_loss(const Call& call, int threads);        \
  constexpr InstructionSet kBuild{#target, &run_loss}; \
  }

DHD_DECLARE_BUILD(baseline)
#ifdef DHD_X86
DHD_DECLARE_BUILD(avx2)
DHD_DECLARE_BUILD(avx512)
#endif

namespace {

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> found;
#ifdef DHD_X86
  // These match the flags in CMakeLists.txt. Every processor with AVX2 and FMA also has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(avx512::kBuild);
  }
  if (has_avx2) found.push_back(avx2::kBuild);
#endif
  found.push_back(baseline::kBuild);
  return found;
}

std::atomic<size_t> chosen{0};

}  // namespace

const std::vector<InstructionSet>& available_instruction_sets() {
  static const std::vector<InstructionSet> available = detect();
  return available;
}

const InstructionSet& instruction_set() { return available_instruction_sets()[chosen]; }

void use_instruction_set(const std::string& name) {
  const auto& available = available_instruction_sets();
  std::string names;
  for (size_t index = 0; index < available.size(); ++index) {
    if (name == available[index].name) {
      chosen = index;
      return;
    }
    names += (index ? ", " : "") + std::string(available[index].name);
  }
  throw std::invalid_argument("this processor runs " + names + ", not '" + name + "'");
}

}  // namespace dhd
