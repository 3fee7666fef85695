// GGUF's IQ4_NL: an f16 scale, and 32 codes of 4 bits that name unevenly spaced values.
#pragma once

#include <array>

#include "formats/format.hpp"

namespace tilemul::formats::iq4_nl {

inline constexpr BitField kCodes{.offset = 2, .bits = 4, .run = 16};
inline constexpr std::array<std::int8_t, 16> kValues = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                        1,    13,   25,  38,  53,  69,  89,  113};

struct Definition {
  static constexpr Format kFormat{.name = "iq4_nl",
                                  .dtype = 17,
                                  .gguf_type = 20,
                                  .block = 32,
                                  .block_bytes = 18,
                                  .loose = {.offset = 0, .count = 1},
                                  .group = 32,
                                  .least = -127,
                                  .most = 113};

  static double value(Block block, int i) {
    return block.half(0) * kValues[block.field(kCodes, i)];
  }
};

}  // namespace tilemul::formats::iq4_nl
