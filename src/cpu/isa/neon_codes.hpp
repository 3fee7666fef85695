// What NEON adds for quantised weights, apart from the sums of bytes.
#pragma once

#include "cpu/isa/neon.hpp"
#include "cpu/kernels/quantized/primitives.hpp"

namespace tilemul::cpu {
namespace {

struct NeonCodes : Neon {
  using Ints = std::int32_t __attribute__((vector_size(16)));
  using Bytes = std::int8_t __attribute__((vector_size(16)));

  // Converting an integer takes Neoverse cores as long as four other operations.
  static constexpr bool kSumsAreInt32 = true;
  static constexpr bool kHasTimeForRequests = false;
  static constexpr int kF32DirectPanels[] = {1, 1, 1, 1};
  static constexpr int kInt8DotRows = 2;
  // 24 sums of a block, a vector of each row of A and 2 of weights.
  static constexpr quantized::kernels::TileSize kF32PanelTile = {6, 1};

  TILEMUL_INLINE static void load_words_transposed(const std::byte* from, std::int64_t stride,
                                                   Bits (&out)[4]) {
    Vec words[4];
    load_transposed<Type::f32>(from, stride, words);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  TILEMUL_INLINE static Bits load_widened_bytes(const std::byte* from) {
    const auto bytes = reinterpret_cast<uint8x8_t>(float32x2_t{load_as<float>(from), 0});
    return vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
  }

  // For each of four bytes, the float 1.5 with that much more than `raise` in its exponent's bits.
  TILEMUL_INLINE static Vec load_counters(const std::byte* from, std::uint8_t raise) {
    const auto bytes = reinterpret_cast<uint8x8_t>(float32x2_t{load_as<float>(from), 0});
    const uint16x8_t halves = vshll_n_u8(vqadd_u8(bytes, vdup_n_u8(raise)), 7) | 0x40;
    return vreinterpretq_f32_u16(vzip1q_u16(uint16x8_t{}, halves));
  }

  TILEMUL_INLINE static Vec widen_halves(Bits lanes) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(lanes)));
  }

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[4]) {
    const auto halves = [&](int i) TILEMUL_LAMBDA {
      return vreinterpretq_s8_u16(
          vuzp1q_u16(vreinterpretq_u16_u32(lanes[i]), vreinterpretq_u16_u32(lanes[i + 1])));
    };
    return vuzp1q_s8(halves(0), halves(2));
  }

  TILEMUL_INLINE static Bits high_nibbles(Bits bytes) {
    return vreinterpretq_u32_u8(vshrq_n_u8(vreinterpretq_u8_u32(bytes), 4));
  }

  TILEMUL_INLINE static Bytes look_up(Bytes table, Bits codes) {
    return vqtbl1q_s8(table, vreinterpretq_u8_u32(codes));
  }

  TILEMUL_INLINE static Vec byte_to_float(Bytes bytes, int index) {
    const Bits to_top = (Bits{0, 4, 8, 12} + index) << 24 | 0xFFFFFFU;
    return vcvtq_f32_s32(vreinterpretq_s32_s8(vqtbl1q_s8(bytes, vreinterpretq_u8_u32(to_top))));
  }

  // Each lane's weights 0 and 2, and its weights 1 and 3.
  struct Bf16Weights {
    uint16x8_t even;
    uint16x8_t odd;
  };

  TILEMUL_INLINE static Bf16Weights look_up_bf16(Bytes low_bytes, Bytes high_bytes, Bits codes) {
    const uint8x16_t low = vreinterpretq_u8_s8(look_up(low_bytes, codes));
    const uint8x16_t high = vreinterpretq_u8_s8(look_up(high_bytes, codes));
    return {vreinterpretq_u16_u8(vtrn1q_u8(low, high)), vreinterpretq_u16_u8(vtrn2q_u8(low, high))};
  }

  // All the vector units transpose, but only half of them shift.
  TILEMUL_INLINE static Vec bf16_to_float(Bf16Weights weights, int index) {
    const uint16x8_t pair = index % 2 == 0 ? weights.even : weights.odd;
    return vreinterpretq_f32_u16(index < 2 ? vtrn1q_u16(uint16x8_t{}, pair)
                                           : vtrn2q_u16(uint16x8_t{}, pair));
  }

  template <int Lane>
  TILEMUL_INLINE static Vec multiply_lane(Vec w, Vec x) {
    Vec product;
    asm volatile("fmul %0.4s, %1.4s, %2.s[%3]" : "=w"(product) : "w"(w), "w"(x), "n"(Lane));
    return product;
  }

  TILEMUL_INLINE static void fma_in_place(Vec& sum, Vec a, Vec b) {
    asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
  }

  TILEMUL_INLINE static void fma_scalar(Vec& sum, Vec w, float x) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(w), "w"(x));
  }

  TILEMUL_INLINE static Ints min(Ints a, Ints b) { return vminq_s32(a, b); }
  TILEMUL_INLINE static Ints max(Ints a, Ints b) { return vmaxq_s32(a, b); }

  template <int Stride>
  TILEMUL_INLINE static Bits load_blocks(const std::byte* from) {
    return load_as<Bits>(from);
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_block_scales(const std::byte* from) {
    if constexpr (Stride == 1) {
      return load_widened_bytes(from);
    } else {
      // Gathered by the integer units, which have little else to do.
      const auto pair = [&](int i) TILEMUL_LAMBDA {
        return static_cast<std::uint64_t>(from[i * Stride]) |
               static_cast<std::uint64_t>(from[(i + 1) * Stride]) << 32;
      };
      return reinterpret_cast<Bits>(uint64x2_t{pair(0), pair(2)});
    }
  }
};

}  // namespace

}  // namespace tilemul::cpu
