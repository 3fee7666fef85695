#include "harness/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilemul::test {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  std::uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
  std::uint32_t leading_one() const { return 1U << fraction_bits; }
  std::uint32_t infinity() const { return sign() - leading_one(); }
};

Format format_of(DType type) {
  if (type == DType::f32) return {8, 23};
  return type == DType::f16 ? Format{5, 10} : Format{8, 7};
}

// std::ldexp and std::ilogb, without a library call for each element of each operand.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}
int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023;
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
  const Format format = format_of(type);
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const std::uint32_t magnitude = bits & (format.sign() - 1);
  if (magnitude > format.infinity()) return kNan;
  if (magnitude == format.infinity()) return sign * kInf;
  const auto exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint32_t fraction = magnitude & (format.leading_one() - 1);
  const std::uint32_t steps = exponent == 0 ? fraction : fraction + format.leading_one();
  return sign * steps * power_of_two(std::max(exponent, 1) - format.bias() - format.fraction_bits);
}

std::uint32_t encode(DType type, double value) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.infinity() | (format.leading_one() >> 1);
  const std::uint32_t sign = std::signbit(value) ? format.sign() : 0;
  const double magnitude = std::abs(value);
  const int exponent = std::max(exponent_of(magnitude), 1 - format.bias());
  if (exponent > format.bias()) return sign | format.infinity();

  const double exact_steps = magnitude * power_of_two(format.fraction_bits - exponent);
  auto steps = static_cast<std::uint32_t>(exact_steps);
  const double rest = exact_steps - steps;
  if (rest > 0.5 || (rest == 0.5 && steps % 2 == 1)) ++steps;
  // The leading one of `steps` adds the last 1 to the exponent field; a subnormal has none.
  return sign | ((exponent + format.bias() - 1) * format.leading_one() + steps);
}

double round_to(DType type, double value) {
  return decode(type, encode(type, value));
}

}  // namespace tilemul::test
