// GGUF's IQ4_XS: 8 groups of 32 codes as in IQ4_NL. A group's scale is a 6-bit multiple of the
// block's f16 factor, where 32 stands for zero.
#pragma once

#include "formats/descriptors/iq4_nl.hpp"
#include "formats/format.hpp"

namespace tilemul::formats::iq4_xs {

inline constexpr BitField kHighScaleBits{.offset = 2, .bits = 2, .run = 1};
inline constexpr BitField kLowScaleBits{.offset = 4, .bits = 4, .run = 1};
inline constexpr BitField kCodes{.offset = 8, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "iq4_xs",
                                  .dtype = 18,
                                  .gguf_type = 23,
                                  .block = 256,
                                  .block_bytes = 136,
                                  .loose = {.offset = 0, .count = 2},
                                  .group = 32,
                                  .least = -127,
                                  .most = 113};

  static double value(Block block, int i) {
    const int multiple =
        block.field(kLowScaleBits, i / 32) + 16 * block.field(kHighScaleBits, i / 32) - 32;
    return block.half(0) * multiple * iq4_nl::kValues[block.field(kCodes, i)];
  }
};

}  // namespace tilemul::formats::iq4_xs
