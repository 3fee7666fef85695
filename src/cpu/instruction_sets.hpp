// The instruction sets in this binary, and the choice among them at run time.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/kernel.hpp"

namespace tilemul::cpu {

// All of them, best first. Planning runs no kernel, so it may use one that this CPU lacks.
std::vector<const InstructionSet*> built_instruction_sets();

// Those that this CPU can run, best first. One that needs the operating system's permission is left
// out if that is refused, or if TILEMUL_ISA names another.
std::vector<const InstructionSet*> usable_instruction_sets();

// Fails if there is none of that name, or if it cannot run here. `origin` says who asked.
const InstructionSet& instruction_set_named(std::string_view name, std::string_view origin);

// What a context runs. Asking the operating system for AMX's tiles changes the whole process, so
// that waits until a call needs them.
struct Choice {
  const InstructionSet* isa;
  bool (*ask_for_tiles)() = nullptr;              // null if there is nothing left to ask
  const InstructionSet* without_tiles = nullptr;  // for those calls, if it refuses
};

// What TILEMUL_ISA says, or else the best.
Choice default_choice();

}  // namespace tilemul::cpu
