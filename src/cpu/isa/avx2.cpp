// AVX2 with FMA and F16C: 16 registers of 8 floats.
#include <immintrin.h>

#include "cpu/instruction_sets.hpp"
#include "cpu/kernels/table.hpp"

namespace tilemul::cpu {
namespace {

using kernels::Quad;

struct Avx2 {
  static constexpr int kLanes = 8;
  using Vec = float __attribute__((vector_size(32)));
  using Bits = std::uint32_t __attribute__((vector_size(32)));
  using Ints = std::int32_t __attribute__((vector_size(32)));
  using Bytes = std::int8_t __attribute__((vector_size(32)));

  // 6 x 16: 12 accumulators, 2 weight vectors and 1 broadcast leave one register to widen bf16.
  // Lower tiles are wider, to keep the 8 accumulators that two units of latency 4 need.
  static constexpr int kOuterPanels[] = {4, 2, 2, 1, 1, 1};
  // 3 x 4 and 4 x 3 fill the registers, so bf16's shuffle finds its mask in memory.
  static constexpr int kDotColumns[] = {8, 4, 4, 3};
  // 12 weight vectors, 2 sums and 1 broadcast.
  static constexpr int kSweepDepth = 6;
  // One row of floats needs four chains of multiply-adds in flight, and one row of integers four
  // streams from memory.
  static constexpr int kMxFloatPanels[] = {2, 1, 1, 1};
  static constexpr int kMxIntegerPanels[] = {4, 2, 1, 1};
  // 6 integer sums, 6 f32 sums, a broadcast, a product and a constant.
  static constexpr int kMxDecodedPanels = 3;
  static constexpr int kMxDotRows = 2;

  TILEMUL_INLINE static Vec broadcast(float x) { return _mm256_set1_ps(x); }
  TILEMUL_INLINE static Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
  TILEMUL_INLINE static void keep_in_register(Vec& v) { asm volatile("" : "+x"(v)); }
  TILEMUL_INLINE static bool any_nan(Vec v) {
    return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0;
  }

  template <Type T>
  TILEMUL_INLINE static Vec load(const std::byte* from) {
    if constexpr (T == Type::f32) {
      return _mm256_loadu_ps(reinterpret_cast<const float*>(from));
    } else {
      return widen<T>(load_half(from));
    }
  }

  template <Type T>
  TILEMUL_INLINE static void store(std::byte* to, Vec v) {
    if constexpr (T == Type::f32) {
      _mm256_storeu_ps(reinterpret_cast<float*>(to), v);
    } else {
      store_half(to, narrow<T>(v));
    }
  }

  // Edges move in pieces of 8, 4 and 2 bytes. There are no 16-bit masks, and a masked store takes
  // tens of cycles on AMD.
  template <Type T>
  TILEMUL_INLINE static Vec load_first(const std::byte* from, int count) {
    if constexpr (T != Type::f32) {
      return widen<T>(load_bytes(from, count * 2));
    } else if (count < 4) {
      return _mm256_castsi256_ps(_mm256_zextsi128_si256(load_bytes(from, count * 4)));
    } else {
      return join(load_half(from), load_bytes(from + 16, count * 4 - 16));
    }
  }

  template <Type T>
  TILEMUL_INLINE static void store_first(std::byte* to, Vec v, int count) {
    if constexpr (T != Type::f32) {
      store_bytes(to, narrow<T>(v), count * 2);
    } else if (count < 4) {
      store_bytes(to, _mm_castps_si128(_mm256_castps256_ps128(v)), count * 4);
    } else {
      store_half(to, _mm_castps_si128(_mm256_castps256_ps128(v)));
      store_bytes(to + 16, _mm_castps_si128(_mm256_extractf128_ps(v, 1)), count * 4 - 16);
    }
  }

  // The loads put rows i and i + 4 into one register, which saves the shuffles across halves.
  // bf16 moves in pairs, which halves the rest.
  template <Type T>
  TILEMUL_INLINE static void load_transposed(const std::byte* from, std::int64_t stride,
                                             Vec (&out)[kLanes]) {
    if constexpr (T == Type::f32) {
      load_four_transposed(from, stride, out);
      load_four_transposed(from + 16, stride, out + 4);
    } else if constexpr (T == Type::bf16) {
      Vec pairs[4];
      load_four_transposed(from, stride, pairs);
      TILEMUL_UNROLL for (std::size_t i = 0; i < 4; ++i) {
        out[2 * i] = reinterpret_cast<Vec>(reinterpret_cast<Bits>(pairs[i]) << 16);
        out[2 * i + 1] = reinterpret_cast<Vec>(reinterpret_cast<Bits>(pairs[i]) & 0xFFFF0000U);
      }
    } else {
      TILEMUL_UNROLL for (int i = 0; i < kLanes; ++i) out[i] = load<T>(from + i * stride);
      transpose(out);
    }
  }

  TILEMUL_INLINE static void transpose(Vec (&v)[kLanes]) {
    transpose_halves(v);
    transpose_halves(v + 4);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      const Vec low = _mm256_insertf128_ps(v[i], _mm256_castps256_ps128(v[i + 4]), 1);
      v[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
      v[i] = low;
    }
  }

  // Blends and shuffles, since vhaddps is microcoded on AMD.
  TILEMUL_INLINE static Quad sum_lanes(Vec a, Vec b, Vec c, Vec d) {
    const Vec ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    const Vec cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
    const Vec all = _mm256_blend_ps(ab, cd, 0xCC) + _mm256_shuffle_ps(ab, cd, 0x4E);
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
  }

  // ---- MXFP4 ----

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

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[4]) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(raw(lanes[0]), raw(lanes[1])),
                                              _mm256_packus_epi32(raw(lanes[2]), raw(lanes[3])));
    return reinterpret_cast<Bytes>(
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  TILEMUL_INLINE static void split_pairs(Vec& a, Vec& b) {
    const Vec low = _mm256_permute2f128_ps(a, b, 0x20);
    const Vec high = _mm256_permute2f128_ps(a, b, 0x31);
    a = _mm256_shuffle_ps(low, high, 0x88);
    b = _mm256_shuffle_ps(low, high, 0xDD);
  }

  template <std::int8_t Offset>
  TILEMUL_INLINE static Bytes decode(Bits codes) {
    constexpr Bytes kDoubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12,
                                0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(raw(kDoubled + Offset), raw(codes)));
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

  // A lane is two sums of 16 bits. Each takes half a block, at most 16 x 127 x 12, so they need
  // widening only once. Without the barrier the compiler adds in a tree, and runs out of registers.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    __m256i result = _mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(u), raw(s)));
    asm volatile("" : "+x"(result));
    return reinterpret_cast<Bits>(result);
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

  TILEMUL_INLINE static std::uint32_t fold_sums(Bits sums) {
    __m128i v =
        _mm_add_epi16(_mm256_castsi256_si128(raw(sums)), _mm256_extracti128_si256(raw(sums), 1));
    v = _mm_add_epi16(v, _mm_shuffle_epi32(v, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi16(v, _mm_shuffle_epi32(v, 0xB1)));
  }

  TILEMUL_INLINE static Vec sums_to_floats(Bits sums) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1)));
  }

 private:
  template <class Vector>
  TILEMUL_INLINE static __m256i raw(Vector v) {
    return reinterpret_cast<__m256i>(v);
  }

  alignas(32) static constexpr std::uint32_t kToHighHalves[kLanes] = {
      0x0100FFFF, 0x0302FFFF, 0x0504FFFF, 0x0706FFFF,
      0x0908FFFF, 0x0B0AFFFF, 0x0D0CFFFF, 0x0F0EFFFF};
  TILEMUL_INLINE static __m128i load_half(const std::byte* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  }
  TILEMUL_INLINE static void store_half(std::byte* to, __m128i v) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), v);
  }
  TILEMUL_INLINE static Vec join(__m128i low, __m128i high) {
    return _mm256_castsi256_ps(_mm256_set_m128i(high, low));
  }

  template <Type T>
  TILEMUL_INLINE static Vec widen(__m128i v) {
    if constexpr (T == Type::f16) {
      return _mm256_cvtph_ps(v);
    } else {
      // The broadcast folds into the load, which leaves one shuffle where zero-extending and
      // shifting would take two operations. The compiler would spill an accumulator to hold the
      // mask.
      Vec wide;
      asm("vpshufb %2, %1, %0"
          : "=x"(wide)
          : "x"(_mm256_broadcastsi128_si256(v)), "m"(kToHighHalves));
      return wide;
    }
  }

  template <Type T>
  TILEMUL_INLINE static __m128i narrow(Vec v) {
    if constexpr (T == Type::f16) {
      return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
    } else {
      const auto bits = reinterpret_cast<Bits>(v);
      const auto high = reinterpret_cast<__m256i>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
      return _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));
    }
  }

  template <class Piece>
  TILEMUL_INLINE static std::uint64_t load_piece(const std::byte* from) {
    Piece piece = 0;
    std::memcpy(&piece, from, sizeof piece);
    return piece;
  }

  // An even number of bytes, below 16.
  TILEMUL_INLINE static __m128i load_bytes(const std::byte* from, int bytes) {
    std::uint64_t rest = 0;
    if ((bytes & 2) != 0) rest = load_piece<std::uint16_t>(from + (bytes & 12));
    if ((bytes & 4) != 0) rest = rest << 32 | load_piece<std::uint32_t>(from + (bytes & 8));
    if ((bytes & 8) == 0) return _mm_cvtsi64_si128(static_cast<std::int64_t>(rest));
    return _mm_set_epi64x(static_cast<std::int64_t>(rest),
                          static_cast<std::int64_t>(load_piece<std::uint64_t>(from)));
  }

  TILEMUL_INLINE static void store_bytes(std::byte* to, __m128i v, int bytes) {
    auto rest = static_cast<std::uint64_t>(_mm_cvtsi128_si64(v));
    if ((bytes & 8) != 0) {
      std::memcpy(to, &rest, 8);
      rest = static_cast<std::uint64_t>(_mm_extract_epi64(v, 1));
    }
    if ((bytes & 4) != 0) {
      std::memcpy(to + (bytes & 8), &rest, 4);
      rest >>= 32;
    }
    if ((bytes & 2) != 0) std::memcpy(to + (bytes & 12), &rest, 2);
  }

  // Transposes the low halves of four registers, and the high halves.
  TILEMUL_INLINE static void transpose_halves(Vec* v) {
    const Vec low01 = _mm256_unpacklo_ps(v[0], v[1]);
    const Vec high01 = _mm256_unpackhi_ps(v[0], v[1]);
    const Vec low23 = _mm256_unpacklo_ps(v[2], v[3]);
    const Vec high23 = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm256_shuffle_ps(low01, low23, 0xEE);
    v[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm256_shuffle_ps(high01, high23, 0xEE);
  }

  // Four 32-bit words from each of eight rows.
  TILEMUL_INLINE static void load_four_transposed(const std::byte* from, std::int64_t stride,
                                                  Vec* out) {
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      out[i] = join(load_half(from + i * stride), load_half(from + (i + 4) * stride));
    }
    transpose_halves(out);
  }
};

}  // namespace

constinit const InstructionSet kAvx2 = kernels::describe<Avx2>("avx2");

}  // namespace tilemul::cpu
