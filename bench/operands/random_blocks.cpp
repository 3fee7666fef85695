#include "bench/operands/random_blocks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "bench/operands/fill.hpp"

namespace tilemul::bench {
namespace {

constexpr int kSampleWeights = 1 << 14;

// In [0.75, 1.25), so that a factor taken from the wrong block shows.
double jitter(std::uint64_t bits) {
  return 0.75 + static_cast<double>(bits & 0xFFFF) * 0x1p-17;
}

}  // namespace

// A weight is linear in the two factors, so a sample shows which ones centre it and scale it.
RandomBlocks::RandomBlocks(const WeightFormat& format, const Normal& fill)
    : format_(format), state_(random_bits(fill.seed, 0)) {
  std::vector<std::byte> block(static_cast<std::size_t>(format.block_bytes));
  std::vector<double> weights(kSampleWeights);
  const auto sum_of_sample = [&](double of_scales, double of_offsets) {
    for (int first = 0; first < kSampleWeights; first += format.block) {
      make_codes(random_bits(0, static_cast<std::uint64_t>(first)), block.data());
      set_factors(of_scales, of_offsets, block.data());
      format.decode(block.data(), &weights[first]);
    }
    return std::accumulate(weights.begin(), weights.end(), 0.0);
  };
  const double balance = format.has_offsets ? -sum_of_sample(1, 0) / sum_of_sample(0, 1) : 0;
  sum_of_sample(1, balance);
  const double squares = std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  scale_factor_ = fill.scale / std::sqrt(squares / kSampleWeights);
  offset_factor_ = balance * scale_factor_;
}

void RandomBlocks::make(std::int64_t index, std::byte* block) const {
  const std::uint64_t bits = random_bits(state_, static_cast<std::uint64_t>(index));
  make_codes(bits, block);
  const double sign = bits >> 63 == 0 ? 1 : -1;
  set_factors(sign * scale_factor_ * jitter(bits), sign * offset_factor_ * jitter(bits >> 16),
              block);
}

void RandomBlocks::make_codes(std::uint64_t state, std::byte* block) const {
  const auto size = static_cast<std::size_t>(format_.block_bytes);
  for (std::size_t at = 0; at < size; at += sizeof state) {
    const std::uint64_t bits = random_bits(state, at);
    std::memcpy(block + std::min(at, size - sizeof bits), &bits, sizeof bits);
  }
  // ggml's kernels negate signed bytes, and its quantiser never makes the one that overflows.
  if (format_.least == -128) std::replace(block, block + size, std::byte{0x80}, std::byte{0});
}

void RandomBlocks::set_factors(double of_scales, double of_offsets, std::byte* block) const {
  std::byte* factors = block + format_.loose.offset;
  formats::store(Type::f16, factors, static_cast<float>(of_scales));
  if (format_.has_offsets) {
    formats::store(Type::f16, factors + format_.loose.size, static_cast<float>(of_offsets));
  }
}

}  // namespace tilemul::bench
