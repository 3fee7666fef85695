// The instructions that kernels are written in. The simulator puts headers of the vendors' names
// first on the path, which model them, and sets TILEMUL_GFX for AMD's chips.
#pragma once

#if defined(__HIP__) || defined(TILEMUL_GFX)
#include "gpu/amd/primitives.cuh"
// This one builds on the first.
#include "gpu/amd/maths.cuh"
#else
#include "gpu/nvidia/primitives.cuh"
#endif
