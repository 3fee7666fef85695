// How AVX-512 decodes MXFP4 weights to pairs of bf16. vpermw takes 32 at once, so with a shift and
// the scale they cost three operations.
#pragma once

#include "cpu/isa/avx512_codes.hpp"

namespace tilemul::cpu {
namespace {

struct Avx512PairCodes : Avx512Codes {
  // The table is there twice, so the fifth bit of an index needs no mask.
  TILEMUL_INLINE static Bits look_up_halves(const std::uint16_t* table, Bits lanes) {
    return reinterpret_cast<Bits>(_mm512_permutexvar_epi16(raw(lanes), _mm512_loadu_si512(table)));
  }

  TILEMUL_INLINE static Bits subtract_halves(Bits a, Bits b) {
    return reinterpret_cast<Bits>(_mm512_subs_epu16(raw(a), raw(b)));
  }

  TILEMUL_INLINE static bool any_negative(Bits lanes) {
    return _mm512_movepi32_mask(raw(lanes)) != 0;
  }

  TILEMUL_INLINE static void permute_block(std::byte* values, const std::uint16_t* places) {
    _mm512_storeu_si512(
        values, _mm512_permutexvar_epi16(_mm512_loadu_si512(places), _mm512_loadu_si512(values)));
  }
};

}  // namespace
}  // namespace tilemul::cpu
