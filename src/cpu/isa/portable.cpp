// The instruction set that runs everywhere. It is written in the compiler's generic vectors of
// four floats, which become SSE2, NEON or scalar code. Multiplies and adds are separate.
#include "cpu/instruction_sets.hpp"
#include "cpu/kernels/table.hpp"

namespace tilemul::cpu {
namespace {

using kernels::kSize;
using kernels::Quad;

struct Portable {
  static constexpr int kLanes = 4;
  using Vec = Quad;
  using Bits = std::uint32_t __attribute__((vector_size(16)));
  using Ints = std::int32_t __attribute__((vector_size(16)));
  using Bytes = std::int8_t __attribute__((vector_size(16)));

  // 8 accumulators leave SSE2, whose operations overwrite an operand, enough for temporaries.
  static constexpr int kOuterPanels[] = {2, 1};
  static constexpr int kDotColumns[] = {4, 4};
  static constexpr int kSweepDepth = 2;
  static constexpr int kMxFloatPanels[] = {1};
  static constexpr int kMxIntegerPanels[] = {1};
  static constexpr int kMxDecodedPanels = 1;
  static constexpr int kMxDotRows = 1;

  TILEMUL_INLINE static Vec broadcast(float x) { return Vec{x, x, x, x}; }
  TILEMUL_INLINE static Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
  TILEMUL_INLINE static void keep_in_register(Vec& v) {
#if defined(__SSE2__)
    asm volatile("" : "+x"(v));
#elif defined(__aarch64__)
    asm volatile("" : "+w"(v));
#else
    asm volatile("" : "+m"(v));
#endif
  }
  TILEMUL_INLINE static bool any_nan(Vec v) {
    return __builtin_isnan(v[0] + v[1] + v[2] + v[3]);
  }

  template <Type T>
  TILEMUL_INLINE static Vec load(const std::byte* from) {
    if constexpr (T == Type::f32) {
      Vec v;
      std::memcpy(&v, from, sizeof v);
      return v;
    } else {
      Halves halves;
      std::memcpy(&halves, from, sizeof halves);
      const Bits bits = __builtin_convertvector(halves, Bits);
      return T == Type::f16 ? widen_f16(bits) : reinterpret_cast<Vec>(bits << 16);
    }
  }

  template <Type T>
  TILEMUL_INLINE static void store(std::byte* to, Vec v) {
    if constexpr (T == Type::f32) {
      std::memcpy(to, &v, sizeof v);
    } else {
      const Halves halves =
          __builtin_convertvector(T == Type::f16 ? narrow_f16(v) : narrow_bf16(v), Halves);
      std::memcpy(to, &halves, sizeof halves);
    }
  }

  template <Type T>
  TILEMUL_INLINE static Vec load_first(const std::byte* from, int count) {
    return kernels::gather<Portable, T>(from, kSize<T>, count);
  }

  template <Type T>
  TILEMUL_INLINE static void store_first(std::byte* to, Vec v, int count) {
    kernels::scatter<Portable, T>(to, kSize<T>, v, count);
  }

  template <Type T>
  TILEMUL_INLINE static void load_transposed(const std::byte* from, std::int64_t stride,
                                             Vec (&out)[kLanes]) {
    TILEMUL_UNROLL for (int i = 0; i < kLanes; ++i) out[i] = load<T>(from + i * stride);
    transpose(out);
  }

  TILEMUL_INLINE static void transpose(Vec (&v)[kLanes]) {
    const Vec rows[kLanes] = {v[0], v[1], v[2], v[3]};
    TILEMUL_UNROLL for (int i = 0; i < kLanes; ++i) {
      v[i] = Vec{rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
    }
  }

  TILEMUL_INLINE static Quad sum_lanes(Vec a, Vec b, Vec c, Vec d) {
    Vec v[kLanes] = {a, b, c, d};
    transpose(v);
    return (v[0] + v[1]) + (v[2] + v[3]);
  }

  // ---- MXFP4 ----

  TILEMUL_INLINE static void load_words_transposed(const std::byte* from, std::int64_t stride,
                                                   Bits (&out)[4]) {
    Vec words[4];
    load_transposed<Type::f32>(from, stride, words);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  TILEMUL_INLINE static Bits load_widened_bytes(const std::byte* from) {
    return load_block_scales<1>(from);
  }

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[4]) {
    Vec bytes[4];
    std::memcpy(bytes, lanes, sizeof bytes);
    transpose(bytes);
    Bits words{};
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) words |= reinterpret_cast<Bits>(bytes[i]) << 8 * i;
    return reinterpret_cast<Bytes>(words);
  }

  TILEMUL_INLINE static void split_pairs(Vec& a, Vec& b) {
    const Vec even{a[0], a[2], b[0], b[2]};
    b = Vec{a[1], a[3], b[1], b[3]};
    a = even;
  }

  // By arithmetic, since SSE2 has no table lookup.
  template <std::int8_t Offset>
  TILEMUL_INLINE static Bytes decode(Bits codes) {
    const auto code = reinterpret_cast<Bytes>(codes);
    const Bytes size = code & 7;
    const Bytes doubled = size + ((size > 4) & (size - 4)) + ((size == 7) & 2);
    const Bytes negative = code > 7;
    return (doubled ^ negative) - negative + Offset;
  }

  TILEMUL_INLINE static Vec byte_to_float(Bytes bytes, int index) {
    const Bits top = (reinterpret_cast<Bits>(bytes) << (24 - 8 * index)) & 0xFF000000U;
    return __builtin_convertvector(reinterpret_cast<Ints>(top), Vec);
  }

  TILEMUL_INLINE static void fma_in_place(Vec& sum, Vec a, Vec b) {
    sum = fma(a, b, sum);
    keep_in_register(sum);
  }

  TILEMUL_INLINE static Ints min(Ints a, Ints b) {
    return a < b ? a : b;
  }
  TILEMUL_INLINE static Ints max(Ints a, Ints b) {
    return a > b ? a : b;
  }

  // A lane is two sums of 16 bits. Each takes half a block, at most 16 x 127 x 12.
  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    const auto high_byte = [](Words pair) {
      return reinterpret_cast<Words>(reinterpret_cast<Shorts>(pair) >> 8);
    };
    const auto x = reinterpret_cast<Words>(u);
    const auto y = reinterpret_cast<Words>(s);
    auto result = reinterpret_cast<Vec>(reinterpret_cast<Words>(sums) +
                                        (x & 255) * high_byte(y << 8) + (x >> 8) * high_byte(y));
    keep_in_register(result);
    return reinterpret_cast<Bits>(result);
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_blocks(const std::byte* from) {
    return reinterpret_cast<Bits>(load<Type::f32>(from));
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_block_scales(const std::byte* from) {
    const auto byte = [&](int i) { return static_cast<std::uint32_t>(from[i * Stride]); };
    return Bits{byte(0), byte(1), byte(2), byte(3)};
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    Vec parts[4];
    std::memcpy(parts, sums, sizeof parts);
    transpose(parts);
    auto total = reinterpret_cast<Words>(start);
    TILEMUL_UNROLL for (const Vec& part : parts) total += reinterpret_cast<Words>(part);
    return reinterpret_cast<Bits>(total);
  }

  TILEMUL_INLINE static std::uint32_t fold_sums(Bits sums) {
    const Bits high = sums >> 16;
    return ((sums[0] + sums[1] + sums[2] + sums[3]) & 0xFFFFU) |
           (high[0] + high[1] + high[2] + high[3]) << 16;
  }

  TILEMUL_INLINE static Vec sums_to_floats(Bits sums) {
    return __builtin_convertvector(
        (reinterpret_cast<Ints>(sums << 16) >> 16) + (reinterpret_cast<Ints>(sums) >> 16), Vec);
  }

 private:
  using Halves = std::uint16_t __attribute__((vector_size(8)));
  using Shorts = std::int16_t __attribute__((vector_size(16)));
  using Words = std::uint16_t __attribute__((vector_size(16)));  // whose sums may wrap

  TILEMUL_INLINE static Vec widen_f16(Bits bits) {
    const auto magnitude = reinterpret_cast<Ints>(bits & 0x7FFFU);
    const Ints normal = (magnitude << 13) + ((127 - 15) << 23);
    const auto subnormal =
        reinterpret_cast<Ints>(__builtin_convertvector(magnitude, Vec) * 0x1p-24F);
    const Ints special = (magnitude >= 0x7C00) & 0x7F800000;
    const auto wide = reinterpret_cast<Bits>((magnitude < 0x400 ? subnormal : normal) | special);
    return reinterpret_cast<Vec>(wide | (bits & 0x8000U) << 16);
  }

  TILEMUL_INLINE static Bits narrow_f16(Vec v) {
    const auto bits = reinterpret_cast<Bits>(v);
    const Bits magnitude = bits & 0x7FFFFFFFU;
    const Bits normal = (magnitude - ((127U - 15) << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    // Added to 0.5, a value is rounded to a multiple of 2^-24, the step of the subnormals.
    const Bits subnormal = reinterpret_cast<Bits>(reinterpret_cast<Vec>(magnitude) + 0.5F) & 0xFFFU;
    Bits narrow = magnitude < ((127U - 14) << 23) ? subnormal : normal;
    narrow = magnitude >= ((127U + 16) << 23) ? Bits{} + 0x7C00U : narrow;
    narrow = magnitude > 0x7F800000U ? Bits{} + 0x7E00U : narrow;
    return narrow | ((bits >> 16) & 0x8000U);
  }

  TILEMUL_INLINE static Bits narrow_bf16(Vec v) {
    const auto bits = reinterpret_cast<Bits>(v);
    return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
  }
};

}  // namespace

constinit const InstructionSet kPortable = kernels::describe<Portable>("portable");

}  // namespace tilemul::cpu
