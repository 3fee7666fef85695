#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cpu/instruction_sets.hpp"

namespace tilemul::cpu {

struct Candidate {
  InstructionSet isa;
  bool (*usable)();
  // Asks the operating system for leave to use it, which may change the whole process.
  bool (*permitted)() = nullptr;
};

// Those that can run, in their order. If a set is `wanted` by name, no other asks for leave, and so
// those that need it are left out.
std::vector<const InstructionSet*> usable_among(std::span<const Candidate> candidates,
                                                std::string_view wanted);

// The first that can run. It asks for no leave.
Choice best_among(std::span<const Candidate> candidates);

// As instruction_set_named.
const InstructionSet& named_among(std::span<const Candidate> candidates, std::string_view name,
                                  std::string_view origin);

// Best first, without the portable set. x86.cpp or arm.cpp defines it, if one is built.
std::vector<Candidate> architecture_candidates();

}  // namespace tilemul::cpu
