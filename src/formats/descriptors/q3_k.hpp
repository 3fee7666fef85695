// GGUF's Q3_K: 16 groups of 16 codes of 3 bits, where 4 stands for zero. A group's scale is a 6-bit
// multiple of the block's f16 factor, where 32 stands for zero.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q3_k {

inline constexpr BitField kHighBits{.offset = 0, .bits = 1, .run = 32};
inline constexpr BitField kLowBits{.offset = 32, .bits = 2, .run = 32};
inline constexpr BitField kLowScaleBits{.offset = 96, .bits = 4, .run = 8};
inline constexpr BitField kHighScaleBits{.offset = 104, .bits = 2, .run = 4};

struct Definition {
  static constexpr Format kFormat{.name = "q3_k",
                                  .dtype = 13,
                                  .gguf_type = 11,
                                  .block = 256,
                                  .block_bytes = 110,
                                  .loose = {.offset = 108, .count = 1},
                                  .group = 16,
                                  .least = -4,
                                  .most = 3};

  static double value(Block block, int i) {
    const int multiple =
        block.field(kLowScaleBits, i / 16) + 16 * block.field(kHighScaleBits, i / 16) - 32;
    const int q = block.field(kLowBits, i) + 4 * block.field(kHighBits, i) - 4;
    return block.half(108) * multiple * q;
  }
};

}  // namespace tilemul::formats::q3_k
