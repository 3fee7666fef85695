#include "bench/operands/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilemul::bench {
namespace {

constexpr std::array<double, 8> kMagnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr std::size_t kSignBit = 8;
constexpr int kScaleBias = 127;
constexpr int kNanScale = 255;

// Three f32 roundings of a quotient under 128.
constexpr double kTieWidth = 128 * 3 * 0x1p-24;

template <class Values>
float largest_magnitude(const Values& values) {
  float largest = 0;
  for (const auto value : values) largest = std::max(largest, std::abs(static_cast<float>(value)));
  return largest;
}

std::size_t nearest_code(double magnitude) {
  std::size_t code = 0;
  for (std::size_t upper = 1; upper < kMagnitudes.size(); ++upper) {
    const double middle = (kMagnitudes[upper - 1] + kMagnitudes[upper]) / 2;
    code += static_cast<std::size_t>(upper % 2 == 0 ? magnitude >= middle : magnitude > middle);
  }
  return code;
}

// The elements in the low and the high half of one of a block's bytes.
std::pair<std::size_t, std::size_t> elements_in(std::size_t byte, Layout layout) {
  if (layout == Layout::gguf) return {byte, byte + kBlockSize / 2};
  return {2 * byte, 2 * byte + 1};
}

std::vector<double> round_to_int8(Quantization quantization, std::span<double> values) {
  std::vector<double> doubts(values.size());
  const float largest = largest_magnitude(values);
  if (largest == 0) return doubts;
  const float scale = largest / 127;
  const bool in_f16 = quantization == Quantization::q8_0 || quantization == Quantization::q8_1;
  const double step = in_f16 ? formats::f16_to_float(formats::float_to_f16(scale)) : scale;
  // With a power of two as the scale, every way to divide is exact, so ties must go to even.
  // ggml sends them away from zero on some CPUs.
  int exponent = 0;
  const bool exact = quantization == Quantization::int8 && std::frexp(scale, &exponent) == 0.5F;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double quotient = values[i] * 127 / largest;
    const double nearest = std::nearbyint(quotient);
    if (!exact && 0.5 - std::abs(quotient - nearest) <= kTieWidth) doubts[i] = step;
    values[i] = nearest * step;
  }
  return doubts;
}

}  // namespace

Mxfp4Block Mxfp4Block::quantize(std::span<const float, kBlockSize> values) {
  Mxfp4Block block;
  if (const float largest = largest_magnitude(values); largest > 0) {
    // The largest magnitude is scaled into [3.5, 7).
    int exponent = 0;
    const bool rounds_up = std::frexp(largest, &exponent) >= 0.875F;
    block.scale =
        static_cast<std::uint8_t>(std::max(exponent - (rounds_up ? 2 : 3) + kScaleBias, 0));
  }
  const double inverse = std::ldexp(1.0, kScaleBias - block.scale);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t sign = std::signbit(values[i]) ? kSignBit : 0;
    block.codes[i] = static_cast<std::uint8_t>(sign + nearest_code(std::abs(values[i]) * inverse));
  }
  return block;
}

void Mxfp4Block::dequantize(BlockValues values) const {
  const double factor = scale == kNanScale ? std::numeric_limits<double>::quiet_NaN()
                                           : std::ldexp(1.0, scale - kScaleBias);
  const std::array<double, 2> signed_factors{factor, -factor};
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = kMagnitudes[codes[i] % kSignBit] * signed_factors[codes[i] / kSignBit];
  }
}

Mxfp4Block Mxfp4Block::load(const BlockStorage& storage, const std::byte* matrix, std::int64_t row,
                            std::int64_t block) {
  Mxfp4Block result{.scale = std::to_integer<std::uint8_t>(matrix[storage.scale_at(row, block)])};
  const std::byte* bytes = matrix + storage.codes_at(row, block);
  for (std::size_t byte = 0; byte < kBlockSize / 2; ++byte) {
    const auto [low, high] = elements_in(byte, storage.layout());
    result.codes[low] = std::to_integer<std::uint8_t>(bytes[byte] & std::byte{15});
    result.codes[high] = std::to_integer<std::uint8_t>(bytes[byte] >> 4);
  }
  return result;
}

void Mxfp4Block::store(const BlockStorage& storage, std::byte* matrix, std::int64_t row,
                       std::int64_t block) const {
  matrix[storage.scale_at(row, block)] = std::byte{scale};
  std::byte* bytes = matrix + storage.codes_at(row, block);
  for (std::size_t byte = 0; byte < kBlockSize / 2; ++byte) {
    const auto [low, high] = elements_in(byte, storage.layout());
    bytes[byte] = std::byte{codes[low]} | std::byte{codes[high]} << 4;
  }
}

std::vector<double> round_block(Quantization quantization, std::span<double> values) {
  if (quantization == Quantization::mxfp4) {
    std::array<float, kBlockSize> floats{};
    std::copy(values.begin(), values.end(), floats.begin());
    Mxfp4Block::quantize(floats).dequantize(values.first<kBlockSize>());
  } else if (quantization != Quantization::none && quantization != Quantization::automatic) {
    return round_to_int8(quantization, values);
  }
  return std::vector<double>(values.size());
}

}  // namespace tilemul::bench
