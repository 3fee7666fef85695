// Turns A into what the kernels read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/quantized/plan.hpp"

namespace tilemul::cpu::quantized {

// One chunk of rows [begin, end) of the matrix that lies `offset` bytes into A. `prepared` is the
// start of that matrix's memory.
void prepare(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             std::int64_t offset, std::int64_t chunk, std::int64_t begin, std::int64_t end,
             std::byte* prepared);

// How many of `workers` are worth waking to prepare this many elements.
int preparing_workers(std::int64_t elements, int workers);

}  // namespace tilemul::cpu::quantized
