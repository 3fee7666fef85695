// GGUF's Q5_1: an f16 scale and offset, and 32 codes of 5 bits.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q5_1 {

inline constexpr BitField kHighBits{.offset = 4, .bits = 1, .run = 1};
inline constexpr BitField kLowBits{.offset = 8, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "q5_1",
                                  .dtype = 11,
                                  .gguf_type = 7,
                                  .block = 32,
                                  .block_bytes = 24,
                                  .loose = {.offset = 0, .count = 2},
                                  .group = 32,
                                  .least = 0,
                                  .most = 31,
                                  .has_offsets = true};

  static double value(Block block, int i) {
    const int q = block.field(kLowBits, i) + 16 * block.field(kHighBits, i);
    return block.half(0) * q + block.half(2);
  }
};

}  // namespace tilemul::formats::q5_1
