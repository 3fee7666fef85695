// The instructions of sm_90a alone, and what serves both them and their model.
#pragma once

#include "gpu/nvidia/hopper.cuh"

namespace tilemul::gpu {

// Describes slabs of 64 lines to wgmma. In units of 16 bytes: the address, from bit 16 the distance
// between slabs, and from bit 32 that between groups of eight lines. Bit 62 is the 128-byte
// swizzle.
TILEMUL_DEVICE std::uint64_t describe_slabs(std::uint32_t start) {
  constexpr std::uint64_t kLayout = (512ULL << 16) | (64ULL << 32) | (1ULL << 62);
  return kLayout | ((start & 0x3FFFF) >> 4);
}

}  // namespace tilemul::gpu
