// The element types, and their scalar conversions. These define what the bits mean; the vector
// code in src/cpu/isa must agree with them. They use integer steps or exact arithmetic alone, so
// the floating-point mode does not affect them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace tilemul::formats {

enum class Type : std::int32_t { f32, f16, bf16 };
inline constexpr int kTypeCount = 3;

constexpr std::int64_t size_of(Type type) {
  return type == Type::f32 ? 4 : 2;
}

constexpr const char* name_of(Type type) {
  if (type == Type::f32) return "f32";
  return type == Type::f16 ? "f16" : "bf16";
}

constexpr float bf16_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

// Rounds to nearest, ties to even.
constexpr std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<std::uint16_t>((bits >> 16) | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

constexpr float f16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (std::uint32_t{bits} & 0x8000) << 16;
  const std::uint32_t magnitude = bits & 0x7FFF;
  if (magnitude < 0x400) {
    const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(subnormal));
  }
  const std::uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

// Rounds to nearest, ties to even.
constexpr std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  const std::uint32_t exponent = magnitude >> 23;
  std::uint32_t result = 0;
  if (magnitude > 0x7F800000) {
    result = 0x7E00;
  } else if (exponent >= 127 + 16) {
    result = 0x7C00;
  } else if (exponent >= 127 - 25) {
    // A subnormal result keeps its leading one and loses more bits. A carry out of the mantissa
    // raises the exponent, up to infinity, as it should.
    const bool normal = exponent >= 127 - 14;
    const std::uint32_t wide =
        normal ? magnitude - ((127 - 15) << 23) : (magnitude & 0x7FFFFF) | 0x800000;
    const std::uint32_t dropped = normal ? 13 : 126 - exponent;
    result = (wide + (1U << (dropped - 1)) - 1 + ((wide >> dropped) & 1)) >> dropped;
  }
  return static_cast<std::uint16_t>(sign | result);
}

// It has no infinity, and one NaN of each sign.
constexpr float e4m3_to_float(int bits) {
  const int magnitude = bits & 0x7F;
  const int as_half = (bits & 0x80) << 8 | (magnitude == 0x7F ? 0x7E00 : magnitude << 7);
  return f16_to_float(static_cast<std::uint16_t>(as_half)) * 0x1p8F;
}

// The element at `address`, which may have any alignment.
inline float load(Type type, const void* address) {
  if (type == Type::f32) {
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }
  std::uint16_t bits = 0;
  std::memcpy(&bits, address, sizeof bits);
  return type == Type::f16 ? f16_to_float(bits) : bf16_to_float(bits);
}

inline void store(Type type, void* address, float value) {
  if (type == Type::f32) {
    std::memcpy(address, &value, sizeof value);
    return;
  }
  const std::uint16_t bits = type == Type::f16 ? float_to_f16(value) : float_to_bf16(value);
  std::memcpy(address, &bits, sizeof bits);
}

}  // namespace tilemul::formats
