// Turns plans and copies into launches on a stream.
#pragma once

#include "core/packed.hpp"
#include "gpu/driver.hpp"
#include "gpu/plan.hpp"

namespace tilemul::gpu {

// `scratch` starts on 16 bytes, and holds scratch_bytes().
void execute(Driver& driver, const core::Problem& problem, const Plan& plan, std::byte* scratch,
             void* stream);

enum class Direction { pack, unpack };
void repack(Driver& driver, const core::Repacking& job, Direction direction, void* stream);

}  // namespace tilemul::gpu
