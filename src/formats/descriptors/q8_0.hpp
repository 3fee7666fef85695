// GGUF's Q8_0: an f16 scale, and 32 signed bytes.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::q8_0 {

inline constexpr BitField kCodes{.offset = 2, .bits = 8, .run = 32};

struct Definition {
  static constexpr Format kFormat{.name = "q8_0",
                                  .dtype = 7,
                                  .gguf_type = 8,
                                  .block = 32,
                                  .block_bytes = 34,
                                  .loose = {.offset = 0, .count = 1},
                                  .group = 32,
                                  .least = -128,
                                  .most = 127};

  static double value(Block block, int i) {
    return block.half(0) * block.signed_byte(kCodes.byte_of(i));
  }

  static void encode(const float* values, std::byte* block);
};

}  // namespace tilemul::formats::q8_0
