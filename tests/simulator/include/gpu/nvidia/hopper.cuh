// The model of src/gpu/nvidia/hopper.cuh, which says what each function does.
#pragma once

#include "gpu/kernels/arguments.hpp"
#include "gpu/nvidia/primitives.cuh"
#include "simulator/nvidia/hopper.hpp"

namespace tilemul::gpu {

using Barrier = std::uint32_t;
using sim::nvidia::hold_for_copies;
using sim::nvidia::init_barrier;

TILEMUL_PRIMITIVE void arrive(Barrier barrier) {
  sim::switch_to(sim::nvidia::arrive(barrier, 0));
}
TILEMUL_PRIMITIVE void arrive_expecting(Barrier barrier, int bytes) {
  sim::switch_to(sim::nvidia::arrive(barrier, bytes));
}
TILEMUL_PRIMITIVE void wait_for_phase(Barrier barrier, int parity) {
  while (sim::Thread* next = sim::nvidia::try_wait(barrier, parity)) sim::switch_to(next);
}

TILEMUL_PRIMITIVE void copy_box(std::uint32_t to, const TensorMap& map, const int (&at)[5],
                                Barrier barrier) {
  sim::nvidia::copy_box(to, &map, at, barrier);
}

template <class Value>
TILEMUL_PRIMITIVE Value for_whole_warp(Value value) {
  return from_lane(value, 0);
}
TILEMUL_PRIMITIVE bool is_elected() {
  sync_warp();
  return sim::running.thread->lane == 0;
}

// These concern registers, caches and the order of memory, none of which is modelled.
TILEMUL_PRIMITIVE void publish_barriers() {}
TILEMUL_PRIMITIVE void prefetch_map(const TensorMap&) {}
TILEMUL_PRIMITIVE void fence_shared_for_wgmma() {}
template <int Registers>
TILEMUL_PRIMITIVE void shrink_registers() {}
template <int Registers>
TILEMUL_PRIMITIVE void grow_registers() {}
template <int Count>
TILEMUL_PRIMITIVE void pin(float (&)[Count]) {}

TILEMUL_PRIMITIVE void begin_wgmma() {
  sim::execute_in_warp(sim::nvidia::kWgmmaFence);
}
template <Type T, bool AAlongK, bool BAlongK, int Count>
TILEMUL_PRIMITIVE void wgmma(float (&sums)[Count], std::uint64_t a, std::uint64_t b, int keep) {
  static_assert(Count % 4 == 0 && Count <= 128);
  sim::nvidia::Wgmma operands{{T, 2 * Count, AAlongK, BAlongK, keep != 0, a, b}, sums};
  sim::execute_in_warp(sim::nvidia::kWgmma, &operands);
}
TILEMUL_PRIMITIVE void commit_wgmma() {
  sim::execute_in_warp(sim::nvidia::kWgmmaCommit);
}
template <int Pending>
TILEMUL_PRIMITIVE void wait_for_wgmma() {
  int pending = Pending;
  sim::execute_in_warp(sim::nvidia::kWgmmaWait, &pending);
}

TILEMUL_PRIMITIVE void store_matrices(std::byte* line, const std::uint32_t (&from)[4]) {
  sim::check_shared(line, 16, 16);
  sim::nvidia::MatrixStore store{line, from};
  sim::execute_in_warp(sim::nvidia::kStoreMatrices, &store);
}

}  // namespace tilemul::gpu
