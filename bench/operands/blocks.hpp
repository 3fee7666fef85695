// Scalar definitions of the formats that scale blocks of 32 values. They make the inputs and the
// reference, and so share no code with the library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

using BlockValues = std::span<double, kBlockSize>;

struct Mxfp4Block {
  std::uint8_t scale = 0;
  std::array<std::uint8_t, kBlockSize> codes{};

  // By the even rule, to nearest with ties to the even code. The values must be finite.
  static Mxfp4Block quantize(std::span<const float, kBlockSize> values);
  void dequantize(BlockValues values) const;

  static Mxfp4Block load(const Mxfp4Storage& storage, const std::byte* matrix, std::int64_t row,
                         std::int64_t block);
  void store(const Mxfp4Storage& storage, std::byte* matrix, std::int64_t row,
             std::int64_t block) const;
};

// Replaces finite f32 values by those that a product sees after quantising them. For each, the
// result is how far from that a correct product may be. This is 0, except that a quotient so close
// to a tie that its rounding in f32 decides the matter may be one step away.
std::array<double, kBlockSize> round_block(Quantization quantization, BlockValues values);

}  // namespace tilemul::bench
