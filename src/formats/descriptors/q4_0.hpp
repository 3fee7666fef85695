// GGUF's Q4_0: an f16 scale, and 32 codes of 4 bits, where 8 stands for zero.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q4_0 {

inline constexpr BitField kCodes{.offset = 2, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "q4_0",
                                  .dtype = 8,
                                  .gguf_type = 2,
                                  .block = 32,
                                  .block_bytes = 18,
                                  .loose = {.offset = 0, .count = 1},
                                  .group = 32,
                                  .least = -8,
                                  .most = 7};

  static double value(Block block, int i) { return block.half(0) * (block.field(kCodes, i) - 8); }

  static void encode(const float* values, std::byte* block);
};

}  // namespace tilemul::formats::q4_0
