// GGUF's Q2_K: 16 groups of 16 codes of 2 bits. A group's scale and negated offset are 4-bit
// multiples of the block's two f16 factors.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q2_k {

inline constexpr BitField kMultiples{
    .offset = 0, .bits = 4, .run = 16};  // the scales', then the offsets'
inline constexpr BitField kCodes{.offset = 16, .bits = 2, .run = 32};

struct Definition {
  static constexpr Format kFormat{.name = "q2_k",
                                  .dtype = 12,
                                  .gguf_type = 10,
                                  .block = 256,
                                  .block_bytes = 84,
                                  .loose = {.offset = 80, .count = 2},
                                  .group = 16,
                                  .least = 0,
                                  .most = 3,
                                  .has_offsets = true};

  static double value(Block block, int i) {
    return block.half(80) * block.field(kMultiples, i / 16) * block.field(kCodes, i) -
           block.half(82) * block.field(kMultiples, 16 + i / 16);
  }
};

}  // namespace tilemul::formats::q2_k
