// What AVX-512 adds for quantised weights, without VNNI and with it. The two tables are in one file
// so that they share all but their integer kernels. VNNI's instructions are written in assembly,
// and the file is compiled without its flag, so they cannot reach the shared code.
#pragma once

#include "cpu/isa/avx512_codes.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

// A lane is two sums of 16 bits, as in AVX2.
struct Avx512Int8 : Avx512Codes {
  static constexpr bool kSumsAreInt32 = false;
  static constexpr int kInt8DirectPanels[] = {4, 4, 2, 2};
  // 8 integer sums, 8 f32 sums, and room for the products.
  static constexpr TileSize kInt8PanelTile = {2, 4};
  static constexpr int kInt8DotRows = 2;

  // Without the barrier the compiler adds in a tree, and runs out of registers.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    __m512i result = _mm512_add_epi16(raw(sums), _mm512_maddubs_epi16(raw(u), raw(s)));
    TILEMUL_KEEP_IN_REGISTER(result);
    return reinterpret_cast<Bits>(result);
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    const auto pairs = [](Bits a, Bits b) TILEMUL_LAMBDA {
      const auto x = reinterpret_cast<Vec>(a);
      const auto y = reinterpret_cast<Vec>(b);
      return _mm512_add_epi16(raw(_mm512_shuffle_ps(x, y, 0x88)),
                              raw(_mm512_shuffle_ps(x, y, 0xDD)));
    };
    __m512i first = pairs(sums[0], sums[1]);
    __m512i second = pairs(sums[2], sums[3]);
    split_lanes(first, second);
    return reinterpret_cast<Bits>(_mm512_add_epi16(_mm512_add_epi16(first, second), raw(start)));
  }

  TILEMUL_INLINE static Bits widen_sums(Bits sums) {
    return reinterpret_cast<Bits>(_mm512_madd_epi16(raw(sums), _mm512_set1_epi16(1)));
  }
};

struct Avx512VnniInt8 : Avx512Codes {
  static constexpr bool kSumsAreInt32 = true;
  static constexpr int kInt8DirectPanels[] = {4, 4, 2, 2, 2, 2};
  // 12 integer sums, which two units of latency 5 need, 12 f32 sums, 3 weight vectors and a
  // broadcast.
  static constexpr TileSize kInt8PanelTile = {4, 3};
  static constexpr int kInt8DotRows = 3;

  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    TILEMUL_INSTRUCTION(
        sums = reinterpret_cast<Bits>(_mm512_dpbusd_epi32(raw(sums), raw(u), raw(s))),
        "vpdpbusd %2, %1, %0"
        : "+v"(sums)
        : "v"(u), "v"(s));
    return sums;
  }

  // A lane has eight products, at most 8 x 127 x 24, so it packs into 16 bits.
  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    __m512i first = _mm512_packs_epi32(raw(sums[0]), raw(sums[1]));
    __m512i second = _mm512_packs_epi32(raw(sums[2]), raw(sums[3]));
    split_lanes(first, second);
    TILEMUL_UNROLL for (const __m512i pairs : {first, second}) {
      const __m512i ones = _mm512_set1_epi16(1);
      TILEMUL_INSTRUCTION(
          start = reinterpret_cast<Bits>(_mm512_dpwssd_epi32(raw(start), pairs, ones)),
          "vpdpwssd %2, %1, %0"
          : "+v"(start)
          : "v"(pairs), "v"(ones));
    }
    return start;
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& avx512_decodings() {
  using quantized::kernels::F32Table, quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{&F32Table<Avx512Codes, Definition>::kDecoding,
                                             &Int8Table<Avx512Int8, Definition>::kDecoding,
                                             &Int8Table<Avx512VnniInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
