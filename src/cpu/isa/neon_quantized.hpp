// Quantised weights on NEON without a dot product.
#pragma once

#include "cpu/isa/neon_codes.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

// Bytes are multiplied into sums of 16 bits, which hold half a group.
struct NeonInt8 : NeonCodes {
  static constexpr int kInt8DirectPanels[] = {1, 1, 1};
  static constexpr int kHeldSums = 4;
  // 12 sums of a block, 6 running sums, a vector of each row of A, 2 of weights and a broadcast.
  static constexpr quantized::kernels::TileSize kInt8PanelTile = {3, 2};

  // Four sums for each column.
  struct Dots {
    int16x8_t low;
    int16x8_t high;
  };

  TILEMUL_INLINE static Dots start_dots(Bits /*start*/) { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }

  template <int Lane>
  TILEMUL_INLINE static Bytes word_of(Bytes x) {
    return vreinterpretq_s8_s32(vdupq_laneq_s32(vreinterpretq_s32_s8(x), Lane));
  }

  template <int Lane, bool First>
  TILEMUL_INLINE static void multiply_step(Dots& dots, Bytes w, Bytes x) {
    const Bytes word = word_of<Lane>(x);
    if constexpr (First) {  // NOLINT(bugprone-branch-clone): the instructions differ
      asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(dots.low) : "w"(w), "w"(word));
      asm volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(dots.high) : "w"(w), "w"(word));
    } else {
      asm volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(dots.low) : "w"(w), "w"(word));
      asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(dots.high) : "w"(w), "w"(word));
    }
  }

  TILEMUL_INLINE static Bits end_dots(Dots dots, Bits start) {
    return reinterpret_cast<Bits>(
        vpadalq_s16(vreinterpretq_s32_u32(start), vpaddq_s16(dots.low, dots.high)));
  }

  // A has no -128, so two products just fit 16 bits.
  TILEMUL_INLINE static Bits multiply_wide(Bits sums, Bytes w, Bytes x) {
    return end_dots({vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)}, sums);
  }

  // The products land in any lane, since the int8_dot family adds them all.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes w, Bytes x) {
    asm volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(sums) : "w"(w), "w"(x));
    asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
    return sums;
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    const auto pair = [&](int i) TILEMUL_LAMBDA {
      return vpaddq_s16(vreinterpretq_s16_u32(sums[i]), vreinterpretq_s16_u32(sums[i + 1]));
    };
    return end_dots({pair(0), pair(2)}, start);
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& neon_decodings() {
  using quantized::kernels::F32Table, quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{&F32Table<NeonInt8, Definition>::kDecoding,
                                             &Int8Table<NeonInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
