// Quantises, dequantises, packs, unpacks and changes layouts.
#pragma once

#include "core/conversion.hpp"
#include "cpu/kernel.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu::quantized {

void convert(const core::Conversion& job, const InstructionSet& isa, const Team& team, int threads,
             std::byte* queue_memory);

}  // namespace tilemul::cpu::quantized
