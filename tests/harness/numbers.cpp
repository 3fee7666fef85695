#include "harness/numbers.hpp"

#include <algorithm>
#include <bit>

namespace tilemul::test {
namespace {

constexpr std::uint64_t kInfinityOfDouble = 0x7FFULL << 52;

// All of it is integer steps with few branches. Tests convert each element of each operand, and
// under QEMU floating point is tens of times slower.
template <int ExponentBits, int FractionBits>
struct Format {
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int kSignBit = ExponentBits + FractionBits;
  static constexpr std::uint32_t kLeadingOne = 1U << FractionBits;
  static constexpr std::uint32_t kInfinity = (1U << kSignBit) - kLeadingOne;

  static double decode(std::uint32_t bits) {
    const std::uint64_t sign = std::uint64_t{bits >> kSignBit & 1} << 63;
    const std::uint64_t magnitude = bits & ((1U << kSignBit) - 1);
    if (magnitude > kInfinity) return kNan;
    if (magnitude == kInfinity) return std::bit_cast<double>(sign | kInfinityOfDouble);
    if (magnitude == 0) return std::bit_cast<double>(sign);
    // A subnormal's highest one moves up to where a normal number has its leading one.
    const int lift = std::max(FractionBits + 1 - static_cast<int>(std::bit_width(magnitude)), 0);
    const std::uint64_t rebias = 1023 - kBias - lift;
    return std::bit_cast<double>(sign |
                                 ((magnitude << (lift + 52 - FractionBits)) + (rebias << 52)));
  }

  static std::uint32_t encode(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t magnitude = bits << 1 >> 1;
    if (magnitude > kInfinityOfDouble) return kInfinity | kLeadingOne >> 1;
    const auto sign = static_cast<std::uint32_t>(bits >> 63) << kSignBit;
    const int power = static_cast<int>(magnitude >> 52) - 1023;
    if (power > kBias) return sign | kInfinity;

    // The value is `significand` times 2^(power - 52), and a step is 2^(exponent - FractionBits).
    const int exponent = std::max(power, 1 - kBias);
    const std::uint64_t significand = (magnitude & ((1ULL << 52) - 1)) | 1ULL << 52;
    const int dropped = std::min(52 - FractionBits + exponent - power, 63);
    const std::uint64_t half = 1ULL << (dropped - 1);
    const std::uint64_t rest = significand & (2 * half - 1);
    auto steps = static_cast<std::uint32_t>(significand >> dropped);
    steps += rest + steps % 2 > half;  // ties go to even
    // The leading one of `steps` adds the last 1 to the exponent field; a subnormal has none.
    return sign | ((exponent + kBias - 1) * kLeadingOne + steps);
  }
};

template <class Body>
auto with_format(DType type, const Body& body) {
  if (type == DType::f32) return body(Format<8, 23>());
  return type == DType::f16 ? body(Format<5, 10>()) : body(Format<8, 7>());
}

}  // namespace

const char* name_of(DType type) {
  if (type == DType::f32) return "f32";
  return type == DType::f16 ? "f16" : "bf16";
}

std::int64_t size_of(DType type) {
  return type == DType::f32 ? 4 : 2;
}

double decode(DType type, std::uint32_t bits) {
  return with_format(type, [&](auto format) { return format.decode(bits); });
}

std::uint32_t encode(DType type, double value) {
  return with_format(type, [&](auto format) { return format.encode(value); });
}

double round_to(DType type, double value) {
  return with_format(type, [&](auto format) { return format.decode(format.encode(value)); });
}

}  // namespace tilemul::test
