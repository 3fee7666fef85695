// Packed weights on the CPU: panels of kPanel columns in the weights' own type, each contiguous
// along all of K. One layout serves every number of rows and every instruction set.
#pragma once

#include "core/packed.hpp"
#include "cpu/kernel.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu {

inline constexpr core::PackedLayout kPackedLayout{.depth_multiple = 1, .column_multiple = kPanel};

void pack(const core::Repacking& job, const InstructionSet& isa, const Team& team, int threads);
void unpack(const core::Repacking& job, const Team& team, int threads);

}  // namespace tilemul::cpu
