#include "harness/gguf.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

using Bytes = const std::uint8_t*;

constexpr std::array<int, 16> kUnevenValues = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};

double half_at(Bytes at) {
  return decode(DType::f16, at[0] + 256U * at[1]);
}

int as_signed(std::uint8_t byte) {
  return byte < 128 ? byte : byte - 256;
}

// `count` entries, from runs of `run` bytes that each give up their lowest `bits` bits in turn.
std::array<int, 256> unpacked(Bytes from, int count, int bits, int run) {
  std::array<int, 256> entries{};
  for (int next = 0; next < count; from += run) {
    for (int shift = 0; shift < 8; shift += bits) {
      for (int i = 0; i < run; ++i) entries[next++] = (from[i] >> shift) % (1 << bits);
    }
  }
  return entries;
}

// The five formats of 32 nibbles, with fifth bits before them or not.
template <int Factors, bool HasFifthBits, int Zero>
void decode_nibbles(Bytes block, double* values) {
  Bytes after_factors = block + 2L * Factors;
  const auto fifth = HasFifthBits ? unpacked(after_factors, 32, 1, 1) : std::array<int, 256>{};
  const auto low = unpacked(after_factors + (HasFifthBits ? 4 : 0), 32, 4, 16);
  const double scale = half_at(block);
  const double offset = Factors == 2 ? half_at(block + 2) : -0.0;
  for (int i = 0; i < 32; ++i) values[i] = scale * (low[i] + 16 * fifth[i] - Zero) + offset;
}

void decode_q8_0(Bytes block, double* values) {
  const double scale = half_at(block);
  for (int i = 0; i < 32; ++i) values[i] = scale * as_signed(block[2 + i]);
}

void decode_q2_k(Bytes block, double* values) {
  const auto q = unpacked(block + 16, 256, 2, 32);
  const double scale = half_at(block + 80);
  const double least = half_at(block + 82);
  for (int i = 0; i < 256; ++i) {
    values[i] = scale * (block[i / 16] & 15) * q[i] - least * (block[i / 16] >> 4);
  }
}

void decode_q3_k(Bytes block, double* values) {
  const auto third = unpacked(block, 256, 1, 32);
  const auto low = unpacked(block + 32, 256, 2, 32);
  const auto low_of_scale = unpacked(block + 96, 16, 4, 8);
  const auto high_of_scale = unpacked(block + 104, 16, 2, 4);
  const double scale = half_at(block + 108);
  for (int i = 0; i < 256; ++i) {
    values[i] = scale * (low_of_scale[i / 16] + 16 * high_of_scale[i / 16] - 32) *
                (third[i] == 1 ? low[i] : low[i] - 4);
  }
}

template <bool HasFifthBits>
void decode_q4_k(Bytes block, double* values) {
  std::array<int, 8> scales{};
  std::array<int, 8> leasts{};
  for (int j = 0; j < 4; ++j) {
    scales[j] = block[4 + j] % 64;
    leasts[j] = block[8 + j] % 64;
    scales[4 + j] = block[12 + j] % 16 + block[4 + j] / 64 * 16;
    leasts[4 + j] = block[12 + j] / 16 + block[8 + j] / 64 * 16;
  }
  const auto fifth = HasFifthBits ? unpacked(block + 16, 256, 1, 32) : std::array<int, 256>{};
  const auto low = unpacked(block + (HasFifthBits ? 48 : 16), 256, 4, 32);
  const double scale = half_at(block);
  const double least = half_at(block + 2);
  for (int i = 0; i < 256; ++i) {
    values[i] = scale * scales[i / 32] * (low[i] + 16 * fifth[i]) - least * leasts[i / 32];
  }
}

void decode_q6_k(Bytes block, double* values) {
  const auto low = unpacked(block, 256, 4, 64);
  const auto high = unpacked(block + 128, 256, 2, 32);
  const double scale = half_at(block + 208);
  for (int i = 0; i < 256; ++i) {
    values[i] = scale * as_signed(block[192 + i / 16]) * (low[i] + 16 * high[i] - 32);
  }
}

void decode_iq4_nl(Bytes block, double* values) {
  const auto codes = unpacked(block + 2, 32, 4, 16);
  const double scale = half_at(block);
  for (int i = 0; i < 32; ++i) values[i] = scale * kUnevenValues[codes[i]];
}

void decode_iq4_xs(Bytes block, double* values) {
  const auto high_of_scale = unpacked(block + 2, 8, 2, 1);
  const auto low_of_scale = unpacked(block + 4, 8, 4, 1);
  const auto codes = unpacked(block + 8, 256, 4, 16);
  const double scale = half_at(block);
  for (int i = 0; i < 256; ++i) {
    values[i] =
        scale * (low_of_scale[i / 32] + 16 * high_of_scale[i / 32] - 32) * kUnevenValues[codes[i]];
  }
}

std::int64_t block_count(const GgufArray& weights) {
  return element_count(weights.shape) / gguf_format(weights.type).block;
}

}  // namespace

std::span<const GgufFormat> gguf_formats() {
  static const std::vector<GgufFormat> formats = {
      {DType::q8_0, "q8_0", 32, 34, {0}, decode_q8_0},
      {DType::q4_0, "q4_0", 32, 18, {0}, decode_nibbles<1, false, 8>},
      {DType::q4_1, "q4_1", 32, 20, {0, 2}, decode_nibbles<2, false, 0>},
      {DType::q5_0, "q5_0", 32, 22, {0}, decode_nibbles<1, true, 16>},
      {DType::q5_1, "q5_1", 32, 24, {0, 2}, decode_nibbles<2, true, 0>},
      {DType::q2_k, "q2_k", 256, 84, {80, 82}, decode_q2_k},
      {DType::q3_k, "q3_k", 256, 110, {108}, decode_q3_k},
      {DType::q4_k, "q4_k", 256, 144, {0, 2}, decode_q4_k<false>},
      {DType::q5_k, "q5_k", 256, 176, {0, 2}, decode_q4_k<true>},
      {DType::q6_k, "q6_k", 256, 210, {208}, decode_q6_k},
      {DType::iq4_nl, "iq4_nl", 32, 18, {0}, decode_iq4_nl},
      {DType::iq4_xs, "iq4_xs", 256, 136, {0}, decode_iq4_xs}};
  return formats;
}

const GgufFormat& gguf_format(DType type) {
  return *std::ranges::find(gguf_formats(), type, &GgufFormat::type);
}

Shape GgufArray::byte_shape() const {
  Shape result = shape;
  result.back() = shape.back() / gguf_format(type).block * gguf_format(type).block_bytes;
  return result;
}

void GgufArray::set_half(std::int64_t block, int which, double value) {
  const GgufFormat& format = gguf_format(type);
  const std::uint32_t bits = encode(DType::f16, value);
  std::uint8_t* at = &bytes[block * format.block_bytes + format.halves.at(which)];
  at[0] = bits % 256;
  at[1] = bits / 256;
}

GgufArray random_blocks(Random& random, DType type, const Shape& shape, bool whole) {
  GgufArray weights = filled_blocks(type, shape, 0);
  for (std::size_t i = 0; i < weights.bytes.size(); i += 2) {
    const std::int64_t draw = random.between(0, 0xFFFF);
    weights.bytes[i] = draw % 256;
    weights.bytes[i + 1] = draw / 256;
  }
  const GgufFormat& format = gguf_format(type);
  const double unit = whole ? 1 : format.block == 32 ? 0x1p-16 : 0x1p-21;
  for (std::int64_t block = 0; block < block_count(weights); ++block) {
    for (int which = 0; which < std::ssize(format.halves); ++which) {
      const auto size =
          static_cast<double>(whole ? random.between(1, 2) : random.between(1024, 2047));
      weights.set_half(block, which, (random.one_in(2) ? unit : -unit) * size);
    }
  }
  return weights;
}

GgufArray filled_blocks(DType type, const Shape& shape, std::uint8_t byte) {
  GgufArray weights{type, shape, {}};
  weights.bytes.assign(element_count(weights.byte_shape()), byte);
  for (std::int64_t block = 0; block < block_count(weights); ++block) {
    for (int which = 0; which < std::ssize(gguf_format(type).halves); ++which)
      weights.set_half(block, which, 1);
  }
  return weights;
}

Array exact_values(const GgufArray& weights) {
  const GgufFormat& format = gguf_format(weights.type);
  Array result = filled(weights.shape, 0);
  for (std::int64_t block = 0, end = block_count(weights); block < end; ++block) {
    format.decode(&weights.bytes[block * format.block_bytes], &result.values[block * format.block]);
  }
  return result;
}

}  // namespace tilemul::test
