// How AVX-512 reads and decodes quantised weights, whatever then multiplies them.
#pragma once

#include "cpu/isa/avx512.hpp"
#include "cpu/kernels/quantized/primitives.hpp"

namespace tilemul::cpu {
namespace {

using quantized::kernels::TileSize;

// All but the sums of bytes.
struct Avx512Codes : Avx512 {
  using Ints = std::int32_t __attribute__((vector_size(64)));
  using Bytes = std::int8_t __attribute__((vector_size(64)));

  // Four panels are four streams from memory, and four chains of multiply-adds for one row.
  static constexpr int kF32DirectPanels[] = {4, 4, 2, 2, 2, 2};
  static constexpr int kHeldSums = 12;
  static constexpr bool kHasTimeForRequests = true;
  // 24 sums of a block, 4 weight vectors and a broadcast.
  static constexpr TileSize kF32PanelTile = {6, 4};

  TILEMUL_INLINE static void load_words_transposed(const std::byte* from, std::int64_t stride,
                                                   Bits (&out)[4]) {
    Vec words[4];
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      words[i] = reinterpret_cast<Vec>(load_quarters(from + i * stride, 4 * stride));
    }
    transpose_quarters(words);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  // The same for rows that follow each other, as AITER's do, and so load whole.
  TILEMUL_INLINE static void load_dense_transposed(const std::byte* from, Bits (&out)[4]) {
    Vec words[4];
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) words[i] = load<Type::f32>(from + i * sizeof(Vec));
    split_pairs(words[0], words[1]);
    split_pairs(words[2], words[3]);
    split_pairs(words[0], words[2]);
    split_pairs(words[1], words[3]);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  TILEMUL_INLINE static Bits load_widened_bytes(const std::byte* from) {
    return reinterpret_cast<Bits>(_mm512_cvtepu8_epi32(load_quarter(from)));
  }

  TILEMUL_INLINE static Vec widen_halves(Bits lanes) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(raw(lanes)));
  }

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[2]) {
    const __m512i bytes = _mm512_packus_epi16(_mm512_packus_epi32(raw(lanes[0]), raw(lanes[1])),
                                              _mm512_setzero_si512());
    constexpr Bits kOrder = {0, 4, 8, 12, 1, 5, 9, 13, 2, 2, 2, 2, 2, 2, 2, 2};
    return reinterpret_cast<Bytes>(_mm512_permutexvar_epi32(raw(kOrder), bytes));
  }

  // Moves the even elements to the first, and the odd ones to the second.
  TILEMUL_INLINE static void split_pairs(Vec& a, Vec& b) {
    constexpr Bits kEven = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    const Vec even = _mm512_permutex2var_ps(a, raw(kEven), b);
    b = _mm512_permutex2var_ps(a, raw(kEven + 1), b);
    a = even;
  }

  TILEMUL_INLINE static Bytes look_up(quantized::kernels::ByteTable table, Bits codes) {
    const __m512i quarters = _mm512_broadcast_i32x4(reinterpret_cast<__m128i>(table));
    return reinterpret_cast<Bytes>(_mm512_shuffle_epi8(quarters, raw(codes)));
  }

  TILEMUL_INLINE static Vec look_up_floats(Vec table, Bits lanes) {
    return _mm512_permutexvar_ps(raw(lanes), table);
  }

  TILEMUL_INLINE static Vec byte_to_float(Bytes bytes, int index) {
    const auto lanes = reinterpret_cast<Bits>(bytes);
    constexpr Bits kFirsts = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    __m512i top = raw(lanes & 0xFF000000U);
    if (index == 0) top = raw(lanes << 24);
    if (index == 1 || index == 2)
      top = _mm512_shuffle_epi8(raw(lanes), raw((kFirsts + index) << 24 | 0xFFFFFFU));
    return _mm512_cvtepi32_ps(top);
  }

  // Left to itself, the compiler moves the sums of a long unrolled block between registers.
  TILEMUL_INLINE static void fma_in_place(Vec& sum, Vec a, Vec b) {
    TILEMUL_INSTRUCTION(sum = fma(a, b, sum), "vfmadd231ps %2, %1, %0"
                        : "+v"(sum)
                        : "v"(a), "v"(b));
  }

  TILEMUL_INLINE static Ints min(Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm512_min_epi32(raw(a), raw(b)));
  }
  TILEMUL_INLINE static Ints max(Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm512_max_epi32(raw(a), raw(b)));
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_blocks(const std::byte* from) {
    return Stride == 16 ? reinterpret_cast<Bits>(load<Type::f32>(from))
                        : load_quarters(from, Stride);
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_block_scales(const std::byte* first, const std::byte* second) {
    __m512i bytes;
    if constexpr (Stride == 1) {
      bytes = _mm512_mask_blend_epi64(0xF0, broadcast_eight(first), broadcast_eight(second));
    } else {
      // Scale i, at 17i, is byte i of the 16 at 16i, so in its word i / 4.
      static_assert(Stride == 17);
      const auto words = [](const std::byte* from) TILEMUL_LAMBDA {
        return _mm512_mask_blend_epi32(0x2222, _mm512_loadu_si512(from),
                                       _mm512_loadu_si512(from + 64));
      };
      constexpr Bits kWords = {0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29};
      bytes = _mm512_permutex2var_epi32(words(first), raw(kWords), words(second));
    }
    constexpr Bits kPlaces = Stride == 1
                                 ? Bits{0, 4, 1, 5, 2, 6, 3, 7, 0, 4, 1, 5, 2, 6, 3, 7}
                                 : Bits{0, 4, 9, 13, 2, 6, 11, 15, 0, 4, 9, 13, 2, 6, 11, 15};
    return reinterpret_cast<Bits>(_mm512_shuffle_epi8(bytes, raw(kPlaces | 0xFFFFFF00U)));
  }

  TILEMUL_INLINE static Bits load_into_both_halves(const std::byte* from) {
    return reinterpret_cast<Bits>(_mm512_broadcast_i64x4(load_half(from)));
  }

 protected:
  // The even lanes of both, and the odd ones.
  TILEMUL_INLINE static void split_lanes(__m512i& a, __m512i& b) {
    auto even = reinterpret_cast<Vec>(a);
    auto odd = reinterpret_cast<Vec>(b);
    split_pairs(even, odd);
    a = raw(even);
    b = raw(odd);
  }

 private:
  TILEMUL_INLINE static __m128i load_quarter(const std::byte* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  }

  TILEMUL_INLINE static Bits load_quarters(const std::byte* from, std::int64_t stride) {
    __m512i all = _mm512_castsi128_si512(load_quarter(from));
    all = _mm512_inserti32x4(all, load_quarter(from + stride), 1);
    all = _mm512_inserti32x4(all, load_quarter(from + 2 * stride), 2);
    return reinterpret_cast<Bits>(_mm512_inserti32x4(all, load_quarter(from + 3 * stride), 3));
  }

  TILEMUL_INLINE static __m512i broadcast_eight(const std::byte* from) {
    std::int64_t bytes = 0;
    std::memcpy(&bytes, from, sizeof bytes);
    return _mm512_set1_epi64(bytes);
  }
};

}  // namespace
}  // namespace tilemul::cpu
