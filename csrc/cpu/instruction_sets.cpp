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

std::atomic<const InstructionSet*> chosen{nullptr};

}  // namespace

const std::vector<InstructionSet>& available_instruction_sets() {
  static const std::vector<InstructionSet> available = detect();
  return available;
}

const InstructionSet& instruction_set() {
  const InstructionSet* named = chosen;
  return named ? *named : available_instruction_sets().front();
}

const InstructionSet& instruction_set_for([[maybe_unused]] const Call& call) {
#ifdef DHD_X86
  // Waking the 512-bit units costs about ten microseconds, which fewer logits do not win back.
  constexpr int64_t kWorthWaking = 32768;
  const bool is_small = int64_t{call.rows} * call.classes < kWorthWaking;
  if (is_small && !chosen && instruction_set().run_loss == &avx512::run_loss) return avx2::kBuild;
#endif
  return instruction_set();
}

void use_instruction_set(const std::string& name) {
  const InstructionSet* found = nullptr;
  std::string names;
  for (const InstructionSet& set : available_instruction_sets()) {
    if (name == set.name) found = &set;
    names += (names.empty() ? "" : ", ") + std::string(set.name);
  }
  if (!found && name != "auto")
    throw std::invalid_argument("this processor runs " + names + ", not '" + name + "'");
  chosen = found;
}

}  // namespace dhd
