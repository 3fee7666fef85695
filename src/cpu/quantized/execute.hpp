// Runs a Plan for quantised weights.
#pragma once

#include <cstddef>

#include "cpu/quantized/plan.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu::quantized {

// `scratch` has plan.scratch_bytes() and starts on a cache line.
void execute(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             const Team& team, std::byte* scratch);

}  // namespace tilemul::cpu::quantized
