// GGUF's Q4_1: an f16 scale and offset, and 32 codes of 4 bits.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q4_1 {

inline constexpr BitField kCodes{.offset = 4, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "q4_1",
                                  .dtype = 9,
                                  .gguf_type = 3,
                                  .block = 32,
                                  .block_bytes = 20,
                                  .loose = {.offset = 0, .count = 2},
                                  .group = 32,
                                  .least = 0,
                                  .most = 15,
                                  .has_offsets = true};

  static double value(Block block, int i) {
    return block.half(0) * block.field(kCodes, i) + block.half(2);
  }
};

}  // namespace tilemul::formats::q4_1
