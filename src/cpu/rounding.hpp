// Stages f32 or f16 as bf16, where quantize_a allows it. Each piece passes through f32 in L1.
#pragma once

#include "cpu/kernel.hpp"

namespace tilemul::cpu {

// To rows that lie `stride` bytes apart, which zeros pad to whole panels.
void round_to_bf16(const InstructionSet& isa, const Matrix& from, std::int64_t rows,
                   std::int64_t columns, std::byte* to, std::int64_t stride);

// As FloatRoutines::copy_as_pairs.
void round_to_pairs(const InstructionSet& isa, const Matrix& from, std::int64_t depth,
                    std::int64_t columns, const Panels& to);

}  // namespace tilemul::cpu
