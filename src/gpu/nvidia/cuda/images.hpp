#pragma once

#include "gpu/kernel.hpp"

namespace tilemul::gpu::nvidia {

// The compiled code that holds a family's kernels, as the driver loads it.
const void* image_of(Family family);

}  // namespace tilemul::gpu::nvidia
