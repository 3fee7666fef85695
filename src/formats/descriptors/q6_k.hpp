// GGUF's Q6_K: 16 groups of 16 codes of 6 bits, where 32 stands for zero. A group's scale is a
// signed byte times the block's f16 factor.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q6_k {

inline constexpr BitField kLowBits{.offset = 0, .bits = 4, .run = 64};
inline constexpr BitField kHighBits{.offset = 128, .bits = 2, .run = 32};
inline constexpr BitField kMultiples{.offset = 192, .bits = 8, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "q6_k",
                                  .dtype = 16,
                                  .gguf_type = 14,
                                  .block = 256,
                                  .block_bytes = 210,
                                  .loose = {.offset = 208, .count = 1},
                                  .group = 16,
                                  .least = -32,
                                  .most = 31};

  static double value(Block block, int i) {
    const int q = block.field(kLowBits, i) + 16 * block.field(kHighBits, i) - 32;
    return block.half(208) * block.signed_byte(kMultiples.byte_of(i / 16)) * q;
  }
};

}  // namespace tilemul::formats::q6_k
