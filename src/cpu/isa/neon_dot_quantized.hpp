// What the dot product extension of NEON adds for quantised weights.
#pragma once

#include "cpu/isa/neon_codes.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

struct NeonDotInt8 : NeonCodes {
  static constexpr int kInt8DirectPanels[] = {1, 1, 1, 1};
  static constexpr int kHeldSums = 8;
  // 12 sums of a block, 12 running sums, a vector of each row of A and 2 of weights.
  static constexpr quantized::kernels::TileSize kInt8PanelTile = {6, 2};

  using Dots = Bits;

  TILEMUL_INLINE static Dots start_dots(Bits start) { return start; }
  TILEMUL_INLINE static Bits end_dots(Dots dots, Bits /*start*/) { return dots; }

  template <int Lane, bool First>
  TILEMUL_INLINE static void multiply_step(Dots& dots, Bytes w, Bytes x) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(dots) : "w"(w), "w"(x), "n"(Lane));
  }

  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes w, Bytes x) {
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
    return sums;
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    return vpaddq_u32(vpaddq_u32(sums[0], sums[1]), vpaddq_u32(sums[2], sums[3])) + start;
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& neon_dot_decodings() {
  using quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{nullptr,
                                             &Int8Table<NeonDotInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
