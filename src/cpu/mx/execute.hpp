// Runs a Plan for MXFP4 weights.
#pragma once

#include <cstddef>

#include "cpu/mx/plan.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu::mx {

// `scratch` has plan.scratch_bytes() and starts on a cache line.
void execute(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             const Team& team, std::byte* scratch);

}  // namespace tilemul::cpu::mx
