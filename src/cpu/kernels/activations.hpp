// The activations, within a few units in the last place of f32, far into the tails too. The
// polynomials are minimax fits for relative error.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace tilemul::cpu::kernels {

template <class Isa>
class Activations {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;

 public:
  // Not max(x, 0), which would lose a NaN.
  TILEMUL_INLINE static Vec relu(Vec x) { return x < 0.0F ? Vec{} : x; }

  TILEMUL_INLINE static Vec sigmoid(Vec x) { return times_sigmoid(constant(1), x); }

  TILEMUL_INLINE static Vec silu(Vec x) { return times_sigmoid(x, x); }

  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  TILEMUL_INLINE static Vec gelu_tanh(Vec x) {
    return times_sigmoid(x, x * polynomial(x * x, 1.59576912F, 0.0713548163F));
  }

  // The normal tail is t * P(t) * exp(-x^2 / 2), with t = 1 / (1 + |x| * 5/16).
  TILEMUL_INLINE static Vec gelu(Vec x) {
    const Vec t = 1.0F / Isa::fma(magnitude(x), constant(0.3125F), constant(1));
    const Vec scale = t * polynomial(t, 0.124665955F, 0.124738483F, 0.111984013F, 0.0896126835F,
                                     0.0569413417F, -0.00518280135F, 0.0775017092F, -0.153516235F,
                                     0.0924720269F, -0.0192171814F);
    const Vec tail = times_exp(x * scale, x * x * -0.5F);
    return x < 0.0F ? tail : (x > 15.0F ? x : x - tail);
  }

  TILEMUL_INLINE static Vec tanh(Vec x) {
    const Vec size = magnitude(x);
    const Vec square = x * x;
    const Vec near_zero = Isa::fma(size * square,
                                   polynomial(square, -0.333333289F, 0.133327701F, -0.0538509533F,
                                              0.0209973564F, -0.00609693978F),
                                   size);
    const Vec e = times_exp(constant(1), (size > 10.0F ? constant(10) : size) * -2.0F);
    const Vec result = size < 0.625F ? near_zero : (1.0F - e) / (1.0F + e);
    return from_bits(bits(result) | (bits(x) & 0x80000000U));
  }

 private:
  TILEMUL_INLINE static Vec constant(float value) { return Isa::broadcast(value); }
  TILEMUL_INLINE static Bits bits(Vec x) { return reinterpret_cast<Bits>(x); }
  TILEMUL_INLINE static Vec from_bits(Bits x) { return reinterpret_cast<Vec>(x); }
  TILEMUL_INLINE static Vec magnitude(Vec x) { return from_bits(bits(x) & 0x7FFFFFFFU); }

  // The coefficients start with the constant term.
  template <class... Higher>
  TILEMUL_INLINE static Vec polynomial(Vec x, float lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) {
      return constant(lowest);
    } else {
      return Isa::fma(polynomial(x, higher...), x, constant(lowest));
    }
  }

  // factor * exp(x), for x <= 0. The factor goes in before the power of two, which is applied in
  // two halves, so a result near underflow keeps its digits.
  TILEMUL_INLINE static Vec times_exp(Vec factor, Vec x) {
    constexpr float kLowest = -120.0F;
    constexpr float kRounder = 0x1.8p23F + 254;  // leaves round(x / ln 2) + 254 in the low bits
    const auto vanishes = x < kLowest;
    x = vanishes ? Vec{} : x;
    const Vec shifted = Isa::fma(x, constant(1.44269504F), constant(kRounder));
    const Vec n = shifted - kRounder;
    // ln 2 in two parts, the first so short that its product with n is exact.
    const Vec r = Isa::fma(n, constant(2.12194440e-4F), Isa::fma(n, constant(-0.693359375F), x));
    const Vec series = polynomial(r, 1.0F, 1.0F, 0.499999996F, 0.166665773F, 0.041666853F,
                                  0.00836314587F, 0.00139013328F);
    const Bits exponents = bits(shifted) & 0x1FFU;
    const Bits half = exponents >> 1;
    const Vec second = vanishes ? Vec{} : from_bits((exponents - half) << 23);
    return factor * (series * from_bits(half << 23)) * second;
  }

  TILEMUL_INLINE static Vec times_sigmoid(Vec factor, Vec x) {
    const auto negative = x < 0.0F;
    const Vec scale = negative ? factor : constant(1);
    const Vec scaled = times_exp(scale, -magnitude(x));
    const Vec e = times_exp(constant(1), -magnitude(x));
    return (negative ? scaled : factor) / (1.0F + e);
  }
};

}  // namespace tilemul::cpu::kernels
