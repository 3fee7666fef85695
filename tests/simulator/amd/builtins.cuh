// Clang's builtins for gfx942 and gfx950, with clang's types and order of arguments. What a chip
// lacks is not declared for it.
#pragma once

#include "simulator/amd/matrix_core.hpp"
#include "simulator/amd/vector_unit.hpp"
#include "simulator/core/language.cuh"

namespace tilemul::gpu {

template <class Element, int Count>
using Vector = std::array<Element, Count>;
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

TILEMUL_PRIMITIVE float __builtin_amdgcn_exp2f(float x) {
  return sim::amd::exp2(x);
}
TILEMUL_PRIMITIVE float __builtin_amdgcn_rcpf(float x) {
  return sim::amd::reciprocal(x);
}
TILEMUL_PRIMITIVE std::uint32_t __builtin_amdgcn_perm(std::uint32_t high, std::uint32_t low,
                                                      std::uint32_t selectors) {
  return sim::amd::permute(std::uint64_t{high} << 32 | low, selectors);
}

// A lane that is switched off would give zero. Here all must take part.
TILEMUL_PRIMITIVE int __builtin_amdgcn_ds_bpermute(int byte_address, int value) {
  sim::Shuffle shuffle{static_cast<std::uint32_t>(value), byte_address >> 2};
  sim::execute_in_warp(sim::kShuffle, &shuffle);
  return static_cast<int>(shuffle.result);
}

// A control below 0x100 has two bits for each lane of four, which name the one that it reads.
TILEMUL_PRIMITIVE int __builtin_amdgcn_mov_dpp(int value, int control, int row_mask, int bank_mask,
                                               bool /*zero_if_out_of_bounds*/) {
  if (control > 0xFF || row_mask != 0xF || bank_mask != 0xF) {
    sim::fault("of DPP, the simulator has only quad_perm in all rows and banks");
  }
  const int lane = sim::running.thread->lane;
  return __builtin_amdgcn_ds_bpermute((lane / 4 * 4 + (control >> lane % 4 * 2 & 3)) * 4, value);
}

#define TILEMUL_MODEL_MFMA(name, instruction, ...)                                               \
  TILEMUL_PRIMITIVE Vector<float, 4> __builtin_amdgcn_##name(                                    \
      __VA_ARGS__ a, __VA_ARGS__ b, Vector<float, 4> c, int cbsz, int abid, int blgp) {          \
    if ((cbsz | abid | blgp) != 0) sim::fault("the simulator has no broadcasts within an MFMA"); \
    return sim::amd::multiply(sim::amd::instruction, a, b, c);                                   \
  }

TILEMUL_MODEL_MFMA(mfma_f32_16x16x4f32, kMfma4F32, float)
TILEMUL_MODEL_MFMA(mfma_f32_16x16x16f16, kMfma16F16, Vector<Float16, 4>)
TILEMUL_MODEL_MFMA(mfma_f32_16x16x16bf16_1k, kMfma16Bf16, Vector<short, 4>)

#if TILEMUL_GFX >= 950

TILEMUL_MODEL_MFMA(mfma_f32_16x16x32_f16, kMfma32F16, Vector<Float16, 8>)
TILEMUL_MODEL_MFMA(mfma_f32_16x16x32_bf16, kMfma32Bf16, Vector<BFloat16, 8>)

// The formats are E4M3, E5M2, E2M3, E3M2 and E2M1. The last takes only four registers.
TILEMUL_PRIMITIVE Vector<float, 4> __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
    Vector<int, 8> a, Vector<int, 8> b, Vector<float, 4> c, int a_format, int b_format,
    int a_scale_byte, std::uint32_t a_scales, int b_scale_byte, std::uint32_t b_scales) {
  if (a_format != 4 || b_format != 4) sim::fault("the simulator's scaled MFMA has only E2M1");
  return sim::amd::multiply(sim::amd::kMfma128Fp4, Vector<int, 4>{a[0], a[1], a[2], a[3]},
                            Vector<int, 4>{b[0], b[1], b[2], b[3]}, c, a_scales >> 8 * a_scale_byte,
                            b_scales >> 8 * b_scale_byte);
}

TILEMUL_PRIMITIVE std::uint32_t __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(
    std::uint32_t old, Vector<BFloat16, 2> values, float scale, int byte) {
  const std::uint32_t codes = sim::amd::narrow_to_fp4(std::bit_cast<std::uint32_t>(values), scale);
  return (old & ~(0xFFU << 8 * byte)) | codes << 8 * byte;
}

TILEMUL_PRIMITIVE Vector<BFloat16, 2> __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(std::uint32_t codes,
                                                                                float scale,
                                                                                int byte) {
  return std::bit_cast<Vector<BFloat16, 2>>(sim::amd::widen_from_fp4(codes >> 8 * byte, scale));
}

#endif
#undef TILEMUL_MODEL_MFMA

}  // namespace tilemul::gpu
