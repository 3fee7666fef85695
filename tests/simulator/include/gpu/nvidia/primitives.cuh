// The model of src/gpu/nvidia/primitives.cuh, which says what each function does.
#pragma once

#include "simulator/core/language.cuh"
#include "simulator/nvidia/instructions.hpp"
#include "simulator/nvidia/packed_arithmetic.hpp"

namespace tilemul::gpu {

inline constexpr int kWarpLanes = sim::nvidia::kLanes;

TILEMUL_PRIMITIVE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(sim::shared_offset(pointer)) + sim::nvidia::kSharedStart;
}

TILEMUL_PRIMITIVE std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high,
                                              std::uint32_t selectors) {
  return sim::nvidia::permute(low, high, selectors);
}
TILEMUL_PRIMITIVE std::uint32_t max_bf16_pairs(std::uint32_t x, std::uint32_t y) {
  return sim::nvidia::max_pairs(x, y);
}
TILEMUL_PRIMITIVE std::uint32_t min_bf16_pairs(std::uint32_t x, std::uint32_t y) {
  return sim::nvidia::min_pairs(x, y);
}
TILEMUL_PRIMITIVE std::uint32_t fma_bf16_pairs(std::uint32_t x, std::uint32_t y, std::uint32_t z) {
  return sim::nvidia::fma_pairs(x, y, z);
}

inline float __fdividef(float x, float y) {
  return x / y;
}
// exp(x * x) * erfc(x). Beyond 25 that would overflow, and two terms of a series are enough.
inline float erfcxf(float value) {
  const double x = value;
  return static_cast<float>(x > 25 ? M_2_SQRTPI / 2 / x * (1 - 0.5 / (x * x))
                                   : exp(x * x) * erfc(x));
}

TILEMUL_PRIMITIVE std::uint32_t block_count() {
  return sim::running.blocks;
}

TILEMUL_PRIMITIVE void sync_warp() {
  sim::execute_in_warp(sim::kWarpBarrier);
}
template <int Threads>
TILEMUL_PRIMITIVE void sync_threads() {
  int threads = Threads;
  sim::execute_in_warp(sim::kBlockBarrier, &threads);
}

template <class Value>
TILEMUL_PRIMITIVE Value from_lane(Value value, int lane) {
  static_assert(sizeof value <= sizeof(sim::Shuffle::value));
  sim::Shuffle shuffle{0, lane};
  std::memcpy(&shuffle.value, &value, sizeof value);
  sim::execute_in_warp(sim::kShuffle, &shuffle);
  std::memcpy(&value, &shuffle.result, sizeof value);
  return value;
}
template <class Value>
TILEMUL_PRIMITIVE Value from_lane_xor(Value value, int mask) {
  return from_lane(value, sim::running.thread->lane ^ mask);
}

template <int Width>
TILEMUL_PRIMITIVE void copy_async(std::byte* to, const std::byte* from, int valid = Width) {
  static_assert(Width == 4 || Width == 8 || Width == 16);
  sim::running.thread->copies.start(to, from, Width, valid);
}
template <int Width>
TILEMUL_PRIMITIVE void copy_async_or_zero(std::byte* to, const std::byte* from, bool valid) {
  copy_async<Width>(to, from, valid ? Width : 0);
}
TILEMUL_PRIMITIVE void commit_copies() {
  sim::running.thread->copies.commit();
}
template <int Pending>
TILEMUL_PRIMITIVE void wait_for_copies() {
  sim::running.thread->copies.land_all_groups_but(Pending);
}

template <bool Transposed>
TILEMUL_PRIMITIVE void load_matrices(std::uint32_t (&to)[4], const std::byte* line) {
  sim::check_shared(line, 16, 16);
  sim::nvidia::MatrixLoad load{to, line};
  sim::execute_in_warp(Transposed ? sim::nvidia::kLoadTransposed : sim::nvidia::kLoadMatrices,
                       &load);
}

template <formats::Type T>
TILEMUL_PRIMITIVE void mma_16x8x16(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                   std::uint32_t b1) {
  sim::nvidia::Mma mma{sums, a, {b0, b1}};
  sim::execute_in_warp(T == formats::Type::f16 ? sim::nvidia::kMmaF16 : sim::nvidia::kMmaBf16,
                       &mma);
}

// Kernels never overlap here. One that may start early faults if it does not wait before it touches
// what the other wrote.
TILEMUL_PRIMITIVE void let_next_kernel_start() {}
TILEMUL_PRIMITIVE void wait_for_previous_kernel() {
  sim::running.thread->has_waited_for_previous_kernel = true;
}

inline constexpr int kMaxCluster = TILEMUL_SIMULATED_SM >= 90 ? 8 : 1;

TILEMUL_PRIMITIVE void meet_cluster() {
  sim::execute_in_warp(sim::kClusterBarrier);
}
TILEMUL_PRIMITIVE void sync_cluster() {
  meet_cluster();
}
TILEMUL_PRIMITIVE float4 load_from_block(const float* pointer, int rank) {
  return *static_cast<const float4*>(sim::nvidia::in_block(pointer, sizeof(float4), rank));
}

}  // namespace tilemul::gpu
