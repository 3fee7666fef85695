#include "cpu/instruction_sets.hpp"

#include <array>
#include <cstdlib>
#include <string>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/failure.hpp"

namespace tilemul::cpu {
namespace {

#ifdef __x86_64__
bool has_avx2() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  // The builtin also checks that the operating system saves the wide registers.
  __builtin_cpu_init();
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

struct Candidate {
  const InstructionSet* isa;
  bool (*usable)();
};

constexpr std::array kCandidates = {
#ifdef __x86_64__
    Candidate{&kAvx2, has_avx2},
#endif
    Candidate{&kPortable, [] { return true; }},
};

}  // namespace

std::vector<const InstructionSet*> usable_instruction_sets() {
  std::vector<const InstructionSet*> usable;
  for (const Candidate& candidate : kCandidates) {
    if (candidate.usable()) usable.push_back(candidate.isa);
  }
  return usable;
}

const InstructionSet& instruction_set_named(std::string_view name, std::string_view origin) {
  std::string known;
  for (const Candidate& candidate : kCandidates) {
    if (name == candidate.isa->name) {
      if (candidate.usable()) return *candidate.isa;
      core::fail(TILEMUL_DEVICE_ERROR, origin, " is \"", name, "\", which this CPU lacks");
    }
    known += core::concat(known.empty() ? "" : ", ", candidate.isa->name);
  }
  core::refuse(origin, " is \"", name, "\", but the instruction sets of this build are ", known);
}

const InstructionSet& default_instruction_set() {
  const char* forced = std::getenv("TILEMUL_ISA");
  if (forced != nullptr && *forced != '\0') return instruction_set_named(forced, "TILEMUL_ISA");
  return *usable_instruction_sets().front();
}

}  // namespace tilemul::cpu
