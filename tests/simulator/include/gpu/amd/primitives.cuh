// The model of src/gpu/amd/primitives.cuh, which says what each function does.
#pragma once

#include "simulator/amd/builtins.cuh"
#include "simulator/core/language.cuh"

namespace tilemul::gpu {

inline constexpr int kWarpLanes = sim::amd::kLanes;

// s_barrier takes no count, so it cannot be for a part of the block.
template <int Threads>
TILEMUL_PRIMITIVE void sync_threads() {
  int threads = Threads;
  if (threads != sim::running.threads) {
    sim::fault("a barrier is for all ", sim::running.threads, " threads, not for ", threads);
  }
  sim::execute_in_warp(sim::kBlockBarrier, &threads);
}

TILEMUL_PRIMITIVE int unhoisted(int value) {
  return value;
}

TILEMUL_PRIMITIVE std::uint32_t max_u16_pairs(std::uint32_t x, std::uint32_t y) {
  return max(x & 0xFFFF, y & 0xFFFF) | max(x & 0xFFFF0000, y & 0xFFFF0000);
}

template <class Value>
TILEMUL_PRIMITIVE Value load_unaligned(const std::byte* from) {
  sim::check_global(from, sizeof(Value), 1, sim::Use::read);
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace tilemul::gpu

#include "gpu/amd/instructions.cuh"
