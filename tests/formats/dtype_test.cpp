#include "formats/dtype.hpp"

#include "harness/numbers.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace tilemul::test {
namespace {

float widen(DType type, std::uint16_t bits) {
  return type == DType::f16 ? formats::f16_to_float(bits) : formats::bf16_to_float(bits);
}

std::uint16_t narrow(DType type, float value) {
  return type == DType::f16 ? formats::float_to_f16(value) : formats::float_to_bf16(value);
}

TEST(Formats, KnownBitPatterns) {
  EXPECT_EQ(formats::f16_to_float(0x7BFF), 65504.0F);
  EXPECT_EQ(formats::f16_to_float(0x8001), -0x1p-24F);
  EXPECT_EQ(formats::float_to_f16(65520.0F), 0x7C00);
  EXPECT_EQ(formats::bf16_to_float(0xBFC0), -1.5F);
  EXPECT_EQ(formats::float_to_bf16(257.0F), 0x4380);
  EXPECT_EQ(formats::float_to_bf16(259.0F), 0x4382);
}

TEST(Formats, EveryPatternWidensExactly) {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      const float actual = widen(type, bits);
      const double expected = decode(type, bits);
      const bool right = std::isnan(expected)
                             ? std::isnan(actual)
                             : std::bit_cast<std::uint32_t>(actual) == encode(DType::f32, expected);
      ASSERT_TRUE(right) << name_of(type) << " 0x" << std::hex << bits << " gives " << actual;
    }
  }
}

// Both types drop at least 13 bits, so the low 12 matter only in whether any is set. This covers
// every value of the other 20, and so every tie and both of its neighbours.
TEST(Formats, EveryRoundingCaseNarrowsToNearestEven) {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (std::uint32_t high = 0; high < 1U << 20; ++high) {
      for (const std::uint32_t low : {0x000, 0x001, 0xFFF}) {
        const auto value = std::bit_cast<float>(high << 12 | low);
        const std::uint16_t actual = narrow(type, value);
        if (std::isnan(value) ? !std::isnan(decode(type, actual)) : actual != encode(type, value)) {
          FAIL() << std::hexfloat << value << " gives " << name_of(type) << " 0x" << std::hex
                 << actual;
        }
      }
    }
  }
}

TEST(Formats, LoadAndStoreWorkAtAnyAlignment) {
  for (const auto type : {formats::Type::f32, formats::Type::f16, formats::Type::bf16}) {
    for (int shift = 0; shift < 4; ++shift) {
      std::array<char, 8> bytes{};
      bytes.fill('.');
      formats::store(type, &bytes[shift], -2.5F);
      EXPECT_EQ(formats::load(type, &bytes[shift]), -2.5F);
      EXPECT_EQ(bytes[shift + formats::size_of(type)], '.');
    }
  }
}

}  // namespace
}  // namespace tilemul::test
