// What the bits of MXFP4 mean. A block is 32 elements along K, each a 4-bit E2M1 code, that share
// one E8M0 scale. These are the scalar definitions; the vector code must agree with them.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tilemul::formats::mx {

inline constexpr std::int64_t kBlock = 32;
inline constexpr std::int64_t kCodeBytes = kBlock / 2;
inline constexpr int kNanScale = 255;

// Twice the value of each code, which is an integer.
inline constexpr std::array<std::int8_t, 16> kDoubledValues = {0, 1,  2,  3,  4,  6,  8,  12,
                                                               0, -1, -2, -3, -4, -6, -8, -12};

// As a double, which holds every product of a scale and a value.
inline double scale_value(int scale) {
  return scale == kNanScale ? std::numeric_limits<double>::quiet_NaN()
                            : std::bit_cast<double>(std::uint64_t(scale - 127 + 1023) << 52);
}

enum class Rule : std::int32_t { even, floor, ceil, rceil };
inline constexpr int kRuleCount = 4;

// The scale of a block, from its largest magnitude.
inline int scale_for(float largest, Rule rule) {
  const auto bits = std::bit_cast<std::int32_t>(largest) & 0x7FFFFFFF;
  if (bits >= 0x7F800000) return kNanScale;
  if (rule == Rule::rceil) {
    // The least power of two that is not below a sixth. Scale 0 is the subnormal 0x00400000.
    const auto sixth = std::bit_cast<std::int32_t>(largest * (1.0F / 6));
    return sixth <= 0x400000 ? 0 : (sixth + 0x7FFFFF) >> 23;
  }
  std::int32_t carry = 0;
  if (rule == Rule::even) carry = 0x200000;
  if (rule == Rule::ceil) carry = 0x7FFFFF;
  const int exponent = (bits + carry) >> 23;
  return exponent > 2 ? exponent - 2 : 0;
}

// The nearest code, with ties to the even one. It saturates, and keeps the sign of a zero.
inline int code_for(float value, int scale) {
  constexpr std::array kMidpoints = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0};
  const double size = std::abs(value) / scale_value(scale);
  int code = 0;
  while (code < 7 && (size > kMidpoints[code] || (size == kMidpoints[code] && code % 2 == 1))) {
    ++code;
  }
  return std::signbit(value) ? code | 8 : code;
}

}  // namespace tilemul::formats::mx
