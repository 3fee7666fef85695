// What AVX2 adds for quantised weights, without AVX-VNNI and with it. As for AVX-512, the two
// tables share all but their integer kernels, and the extension's instructions are written in
// assembly.
#pragma once

#include "cpu/isa/avx2.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

using quantized::kernels::TileSize;

// All but the sums of bytes.
struct Avx2Codes : Avx2 {
  using Ints = std::int32_t __attribute__((vector_size(32)));
  using Bytes = std::int8_t __attribute__((vector_size(32)));

  // One row needs four chains of multiply-adds in flight.
  static constexpr int kF32DirectPanels[] = {2, 1, 1, 1};
  static constexpr int kHeldSums = 4;
  static constexpr bool kHasTimeForRequests = false;
  static constexpr TileSize kF32PanelTile = {6, 1};

  TILEMUL_INLINE static void load_words_transposed(const std::byte* from, std::int64_t stride,
                                                   Bits (&out)[4]) {
    Vec words[4];
    load_four_transposed(from, stride, words);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  TILEMUL_INLINE static Bits load_widened_bytes(const std::byte* from) {
    return reinterpret_cast<Bits>(
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
  }

  TILEMUL_INLINE static Vec widen_halves(Bits lanes) {
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(raw(lanes)),
                                            _mm256_extracti128_si256(raw(lanes), 1)));
  }

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[4]) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(raw(lanes[0]), raw(lanes[1])),
                                              _mm256_packus_epi32(raw(lanes[2]), raw(lanes[3])));
    return reinterpret_cast<Bytes>(
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  TILEMUL_INLINE static Bytes look_up(quantized::kernels::ByteTable table, Bits codes) {
    const auto half = reinterpret_cast<__m128i>(table);
    return reinterpret_cast<Bytes>(
        _mm256_shuffle_epi8(__m256i{half[0], half[1], half[0], half[1]}, raw(codes)));
  }

  TILEMUL_INLINE static Vec byte_to_float(Bytes bytes, int index) {
    const auto lanes = reinterpret_cast<Bits>(bytes);
    const Bits to_top = (Bits{0, 4, 8, 12, 0, 4, 8, 12} + index) << 24 | 0xFFFFFFU;
    __m256i top = raw(lanes & 0xFF000000U);
    if (index == 0) top = raw(lanes << 24);
    if (index == 1 || index == 2) top = _mm256_shuffle_epi8(raw(lanes), raw(to_top));
    return _mm256_cvtepi32_ps(top);
  }

  // Left to itself, the compiler moves the sums of a long unrolled block between registers.
  TILEMUL_INLINE static void fma_in_place(Vec& sum, Vec a, Vec b) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }

  TILEMUL_INLINE static Ints min(Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm256_min_epi32(raw(a), raw(b)));
  }
  TILEMUL_INLINE static Ints max(Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm256_max_epi32(raw(a), raw(b)));
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_blocks(const std::byte* from) {
    return reinterpret_cast<Bits>(Stride == 16 ? load<Type::f32>(from)
                                               : join(load_half(from), load_half(from + Stride)));
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_block_scales(const std::byte* from) {
    __m256i bytes;
    if constexpr (Stride == 1) {
      bytes = _mm256_set1_epi64x(static_cast<std::int64_t>(load_piece<std::uint64_t>(from)));
    } else {
      // Scale i, at 17i, is byte i of the 16 at 16i.
      static_assert(Stride == 17);
      const auto pair = [&](int i) TILEMUL_LAMBDA { return raw(load<Type::f32>(from + 32 * i)); };
      bytes = _mm256_blend_epi16(
          _mm256_blend_epi16(_mm256_blend_epi16(pair(0), pair(1), 2), pair(2), 4), pair(3), 8);
    }
    return reinterpret_cast<Bits>(
        _mm256_shuffle_epi8(bytes, raw(Bits{0, 2, 4, 6, 1, 3, 5, 7} | 0xFFFFFF00U)));
  }
};

struct Avx2Int8 : Avx2Codes {
  static constexpr bool kSumsAreInt32 = false;
  // One row needs four streams from memory.
  static constexpr int kInt8DirectPanels[] = {4, 2, 1, 1};
  // 6 integer sums, 6 f32 sums, a broadcast, a product and a constant. With one row, every weight
  // is a memory operand of its multiply.
  static constexpr TileSize kInt8PanelTile = {1, 3};
  static constexpr int kInt8DotRows = 2;

  // Without the barrier the compiler adds in a tree, and runs out of registers.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    __m256i result = _mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(u), raw(s)));
    asm volatile("" : "+x"(result));
    return reinterpret_cast<Bits>(result);
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    const auto pairs = [](Bits a, Bits b) TILEMUL_LAMBDA {
      return _mm256_add_epi16(_mm256_unpacklo_epi32(raw(a), raw(b)),
                              _mm256_unpackhi_epi32(raw(a), raw(b)));
    };
    const __m256i ab = pairs(sums[0], sums[1]);
    const __m256i cd = pairs(sums[2], sums[3]);
    const __m256i all =
        _mm256_add_epi16(_mm256_blend_epi32(ab, cd, 0xCC), _mm256_alignr_epi8(cd, ab, 8));
    return reinterpret_cast<Bits>(_mm256_add_epi16(all, raw(start)));
  }

  TILEMUL_INLINE static Bits widen_sums(Bits sums) {
    return reinterpret_cast<Bits>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1)));
  }
};

struct AvxVnniInt8 : Avx2Codes {
  static constexpr bool kSumsAreInt32 = true;
  static constexpr int kInt8DirectPanels[] = {4, 2, 1, 1, 1};
  // 12 integer sums, which two units of latency 5 need, 2 weight vectors and a broadcast. The f32
  // sums wait in L1.
  static constexpr TileSize kInt8PanelTile = {6, 1};
  static constexpr int kInt8DotRows = 2;

  // Without {vex} the assembler picks AVX-512's encoding, which these CPUs lack.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    TILEMUL_INSTRUCTION(
        sums = reinterpret_cast<Bits>(_mm256_dpbusd_epi32(raw(sums), raw(u), raw(s))),
        "%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(sums)
        : "x"(u), "x"(s));
    return sums;
  }

  // A lane has eight products, at most 8 x 127 x 24, so it packs into 16 bits. Two lanes may not.
  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    const __m256 ab = _mm256_castsi256_ps(_mm256_packs_epi32(raw(sums[0]), raw(sums[1])));
    const __m256 cd = _mm256_castsi256_ps(_mm256_packs_epi32(raw(sums[2]), raw(sums[3])));
    TILEMUL_UNROLL for (const __m256i pairs : {raw(_mm256_shuffle_ps(ab, cd, 0x88)),
                                               raw(_mm256_shuffle_ps(ab, cd, 0xDD))}) {
      start += reinterpret_cast<Bits>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    }
    return start;
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& avx2_decodings() {
  using quantized::kernels::F32Table, quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{&F32Table<Avx2Codes, Definition>::kDecoding,
                                             &Int8Table<Avx2Int8, Definition>::kDecoding,
                                             &Int8Table<AvxVnniInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
