// What i8mm adds for quantised weights: SMMLA, which does twice the work of SDOT, but needs two
// rows.
#pragma once

#include "cpu/isa/neon_dot_quantized.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

struct NeonI8mmInt8 : NeonDotInt8 {
  // 12 sums of a block, 12 running sums, 3 pairs of rows and a vector of weights. Four panels repay
  // interleaving the rows.
  static constexpr quantized::kernels::TileSize kInt8PanelTile = {6, 4};

  TILEMUL_INLINE static void multiply_matrices(Bits& sums, Bytes x, Bytes w) {
    asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(w));
  }

  TILEMUL_INLINE static void zip_words(Bytes& a, Bytes& b) {
    const auto first = reinterpret_cast<uint32x4_t>(a);
    const auto second = reinterpret_cast<uint32x4_t>(b);
    a = reinterpret_cast<Bytes>(vzip1q_u32(first, second));
    b = reinterpret_cast<Bytes>(vzip2q_u32(first, second));
  }

  template <class Vector>
  TILEMUL_INLINE static void zip_halves(Vector& a, Vector& b) {
    const auto first = reinterpret_cast<uint64x2_t>(a);
    const auto second = reinterpret_cast<uint64x2_t>(b);
    a = reinterpret_cast<Vector>(vzip1q_u64(first, second));
    b = reinterpret_cast<Vector>(vzip2q_u64(first, second));
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& neon_i8mm_decodings() {
  using quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{nullptr,
                                             &Int8Table<NeonI8mmInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
