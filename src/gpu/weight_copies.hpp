// Launches that copy weights from one form to another.
#pragma once

#include "core/conversion.hpp"
#include "gpu/driver.hpp"

namespace tilemul::gpu {

void convert(Driver& driver, const core::Conversion& job, void* stream);

}  // namespace tilemul::gpu
