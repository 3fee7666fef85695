// The instruction set that runs everywhere. It is written in the compiler's generic vectors of
// four floats, which become SSE2, NEON or scalar code. Multiplies and adds are separate.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace tilemul::cpu {
namespace {

using kernels::kSize;
using kernels::Quad;

struct Portable {
  static constexpr int kLanes = 4;
  using Vec = Quad;
  using Bits = std::uint32_t __attribute__((vector_size(16)));
  using Ints = std::int32_t __attribute__((vector_size(16)));

  // 8 accumulators leave SSE2, whose operations overwrite an operand, enough for temporaries.
  static constexpr int kOuterPanels[] = {2, 1};
  static constexpr int kDotColumns[] = {4, 4};
  static constexpr int kSweepDepth = 2;
  static constexpr int kSweepPanels = 1;
  static constexpr bool kHasMasks = false;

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

 protected:
  using Halves = std::uint16_t __attribute__((vector_size(8)));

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

}  // namespace tilemul::cpu
