// NVFP4: MXFP4's codes, with an E4M3 scale for each 16 and a float for the whole tensor. The two
// are multiplied first, in f32. Its q is twice a code's value, which is an integer.
#pragma once

#include "formats/format.hpp"
#include "formats/mxfp4.hpp"

namespace tilemul::formats::nvfp4 {

inline constexpr BitField kCodes{.offset = 0, .bits = 4, .run = 1};

struct Definition {
  static constexpr Format kFormat{
      .name = "nvfp4",
      .dtype = 22,
      .block = 32,
      .block_bytes = 16,
      .group = 16,
      .least = -12,
      .most = 12,
      .sides = {.modifier = Modifier::tensor_scale, .has_e4m3_scales = true}};

  static double value(Block block, int i) {
    const int code = block.field(kCodes, i);
    const double size = mx::kDoubledValues[code % 8] / 2.0;
    return code < 8 ? size : -size;
  }
};

}  // namespace tilemul::formats::nvfp4
