// The first step of a plan: which way the weights reach which kernels.
#pragma once

#include <cstdint>

#include "cpu/plan.hpp"

namespace tilemul::cpu {

// Up to here, tiles are wider than a panel, and memory alone sets the pace.
inline constexpr std::int64_t kVeryFewRows = 3;
// The columns that every outer tile divides.
inline constexpr std::int64_t kWidestTile = 64;

// Whether y' = b' @ a' suits the kernels better than the problem as it stands.
bool better_transposed(const core::Problem& problem, const Machine& machine);

// Whether tile registers multiply it. With packed weights that depends on the types alone.
bool uses_tiles(const core::Problem& problem, const Machine& machine);

// Whether tiles read a tall A once, where it lies, against all of a narrow B. Transposed, that is
// the product of a few rows and weights stored [N, K].
bool streams_a(const core::Problem& problem, const Machine& machine);

// Whether all rows share one reading of the weights.
bool has_few_rows(const core::Problem& problem, const Machine& machine);

// Sets the plan's route, and its kernels.
void choose_kernels(const core::Problem& problem, const Machine& machine, Plan& plan);

}  // namespace tilemul::cpu
