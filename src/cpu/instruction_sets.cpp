#include "cpu/instruction_sets.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "core/failure.hpp"
#include "cpu/isa/candidates.hpp"
#include "cpu/isa/quantized_routines.hpp"
#include "cpu/tuning.hpp"

namespace tilemul::cpu {
namespace {

// Never destroyed, since contexts point into it and may outlive static objects.
const std::vector<Candidate>& candidates() {
  static const auto* const list = [] {
    auto* all = new std::vector<Candidate>;
#ifdef TILEMUL_HAS_CANDIDATES
    *all = architecture_candidates();
#endif
    const auto* quantized = collect(kPortableF32Routines, kPortableInt8Routines, [](auto format) {
      const auto& own = portable_decodings<decltype(format)>();
      return quantized::FormatRoutines{*own.f32, *own.int8};
    });
    all->push_back(
        {{kPortableFloats, "portable", &kPortableTuning, quantized}, [] { return true; }});
    return all;
  }();
  return *list;
}

std::string_view name_in_environment() {
  const char* name = std::getenv("TILEMUL_ISA");
  return name != nullptr ? name : "";
}

}  // namespace

std::vector<const InstructionSet*> built_instruction_sets() {
  std::vector<const InstructionSet*> built;
  for (const Candidate& candidate : candidates()) built.push_back(&candidate.isa);
  return built;
}

std::vector<const InstructionSet*> usable_among(std::span<const Candidate> candidates,
                                                std::string_view wanted) {
  std::vector<const InstructionSet*> usable;
  for (const Candidate& candidate : candidates) {
    if (!candidate.usable()) continue;
    const bool may_ask = wanted.empty() || wanted == candidate.isa.name;
    if (candidate.permitted == nullptr || (may_ask && candidate.permitted())) {
      usable.push_back(&candidate.isa);
    }
  }
  return usable;
}

Choice best_among(std::span<const Candidate> candidates) {
  const auto can_run = [](const Candidate& candidate) { return candidate.usable(); };
  const auto best = std::ranges::find_if(candidates, can_run);
  if (best->permitted == nullptr) return {&best->isa};
  return {&best->isa, best->permitted, &std::find_if(best + 1, candidates.end(), can_run)->isa};
}

const InstructionSet& named_among(std::span<const Candidate> candidates, std::string_view name,
                                  std::string_view origin) {
  std::string known;
  for (const Candidate& candidate : candidates) {
    if (name == candidate.isa.name) {
      if (!candidate.usable()) {
        core::fail(TILEMUL_DEVICE_ERROR, origin, " is \"", name, "\", which this CPU lacks");
      }
      if (candidate.permitted == nullptr || candidate.permitted()) return candidate.isa;
      core::fail(TILEMUL_DEVICE_ERROR, origin, " is \"", name,
                 "\", which this CPU has, but the operating system refused permission to use it. "
                 "A sandbox or a small signal stack can cause that");
    }
    known += core::concat(known.empty() ? "" : ", ", candidate.isa.name);
  }
  core::refuse(origin, " is \"", name, "\", but the instruction sets of this build are ", known);
}

std::vector<const InstructionSet*> usable_instruction_sets() {
  return usable_among(candidates(), name_in_environment());
}

const InstructionSet& instruction_set_named(std::string_view name, std::string_view origin) {
  return named_among(candidates(), name, origin);
}

Choice default_choice() {
  const std::string_view name = name_in_environment();
  return name.empty() ? best_among(candidates())
                      : Choice{&instruction_set_named(name, "TILEMUL_ISA")};
}

}  // namespace tilemul::cpu
