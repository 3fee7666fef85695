// MXFP4: a power of two, and 32 codes of 4 bits. Its q is twice a code's value, which is an
// integer.
// ../mxfp4.hpp has the rules for making it, and ../mxfp4_layout.hpp its other layouts.
#pragma once

#include "formats/format.hpp"
#include "formats/mxfp4.hpp"

namespace tilemul::formats::mxfp4 {

inline constexpr BitField kCodes{.offset = 1, .bits = 4, .run = 16};

struct Definition {
  static constexpr Format kFormat{.name = "mxfp4",
                                  .dtype = 3,
                                  .gguf_type = 39,
                                  .block = 32,
                                  .block_bytes = 17,
                                  .loose = {.offset = 0, .count = 1, .size = 1},
                                  .group = 32,
                                  .least = -12,
                                  .most = 12,
                                  .is_exact_in_bf16 = true,
                                  .has_more_layouts = true};

  static double value(Block block, int i) {
    const int code = block.field(kCodes, i);
    const double size = mx::scale_value(block.byte(0)) * mx::kDoubledValues[code % 8] / 2;
    return code < 8 ? size : -size;
  }
};

}  // namespace tilemul::formats::mxfp4
