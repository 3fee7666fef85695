// GGUF's Q4_K: 8 groups of 32 codes of 4 bits. A group's scale and negated offset are 6-bit
// multiples of the block's two f16 factors.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q4_k {

inline constexpr BitField kCodes{.offset = 16, .bits = 4, .run = 32};

// Twelve bytes from here hold the multiples. Those of the first four groups have a byte each, the
// scales' before the offsets'. The others have the top two bits of those bytes, above a nibble of
// the last four.
inline constexpr int kMultiples = 4;

inline int multiple_of(Block block, int group, bool of_offset) {
  const int own = block.byte(kMultiples + (of_offset ? 4 : 0) + group % 4);
  if (group < 4) return own & 63;
  return (block.byte(kMultiples + 4 + group) >> (of_offset ? 4 : 0) & 15) + 16 * (own >> 6);
}

inline double weight_of(Block block, int group, int q) {
  return block.half(0) * multiple_of(block, group, false) * q -
         block.half(2) * multiple_of(block, group, true);
}

struct Definition {
  static constexpr Format kFormat{.name = "q4_k",
                                  .dtype = 14,
                                  .gguf_type = 12,
                                  .block = 256,
                                  .block_bytes = 144,
                                  .loose = {.offset = 0, .count = 2},
                                  .group = 32,
                                  .least = 0,
                                  .most = 15,
                                  .has_offsets = true};

  static double value(Block block, int i) {
    return weight_of(block, i / 32, block.field(kCodes, i));
  }

  static void encode(const float* values, std::byte* block);
};

}  // namespace tilemul::formats::q4_k
