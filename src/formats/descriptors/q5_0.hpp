// GGUF's Q5_0: an f16 scale, and 32 codes of 5 bits, where 16 stands for zero.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q5_0 {

inline constexpr BitField kHighBits{.offset = 2, .bits = 1, .run = 1};
inline constexpr BitField kLowBits{.offset = 6, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "q5_0",
                                  .dtype = 10,
                                  .gguf_type = 6,
                                  .block = 32,
                                  .block_bytes = 22,
                                  .loose = {.offset = 0, .count = 1},
                                  .group = 32,
                                  .least = -16,
                                  .most = 15};

  static double value(Block block, int i) {
    return block.half(0) * (block.field(kLowBits, i) + 16 * block.field(kHighBits, i) - 16);
  }
};

}  // namespace tilemul::formats::q5_0
