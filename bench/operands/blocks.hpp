// Scalar definitions of MXFP4 and of the ways to round A. They make the inputs and the reference,
// and so share no code with the library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

using BlockValues = std::span<double, kBlockSize>;

struct Mxfp4Block {
  std::uint8_t scale = 0;
  std::array<std::uint8_t, kBlockSize> codes{};

  // By the even rule, to nearest with ties to the even code. The values must be finite.
  static Mxfp4Block quantize(std::span<const float, kBlockSize> values);
  void dequantize(BlockValues values) const;

  static Mxfp4Block load(const BlockStorage& storage, const std::byte* matrix, std::int64_t row,
                         std::int64_t block);
  void store(const BlockStorage& storage, std::byte* matrix, std::int64_t row,
             std::int64_t block) const;
};

// Replaces block_of(quantization) finite f32 values by those that a product sees after quantising
// them. For each, the result is how far from that a correct product may be. This is 0, except that
// a quotient so close to a tie that its rounding in f32 decides the matter may be one step away.
std::vector<double> round_block(Quantization quantization, std::span<double> values);

}  // namespace tilemul::bench
