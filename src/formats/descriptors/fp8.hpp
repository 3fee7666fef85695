// E4M3 floats, with an array of scales.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::fp8 {

inline constexpr BitField kCodes{.offset = 0, .bits = 8, .run = 32};

struct Definition {
  static constexpr Format kFormat{.name = "fp8",
                                  .dtype = 21,
                                  .block = 32,
                                  .block_bytes = 32,
                                  .group = 16,
                                  .is_integer = false,
                                  .sides = {.modifier = Modifier::none}};

  static double value(Block block, int i) { return e4m3_to_float(block.byte(i)); }
};

}  // namespace tilemul::formats::fp8
