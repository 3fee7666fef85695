// GGUF's Q5_K: as Q4_K, with codes of 5 bits.
#pragma once

#include "formats/descriptors/q4_k.hpp"
#include "formats/format.hpp"

namespace tilemul::formats::q5_k {

inline constexpr BitField kHighBits{.offset = 16, .bits = 1, .run = 32};
inline constexpr BitField kLowBits{.offset = 48, .bits = 4, .run = 32};

struct Definition {
  static constexpr Format kFormat{.name = "q5_k",
                                  .dtype = 15,
                                  .gguf_type = 13,
                                  .block = 256,
                                  .block_bytes = 176,
                                  .loose = {.offset = 0, .count = 2},
                                  .group = 32,
                                  .least = 0,
                                  .most = 31,
                                  .has_offsets = true};

  static double value(Block block, int i) {
    return q4_k::weight_of(block, i / 32,
                           block.field(kLowBits, i) + 16 * block.field(kHighBits, i));
  }
};

}  // namespace tilemul::formats::q5_k
