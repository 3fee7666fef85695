// Unsigned bytes, with arrays of scales and zero points: (code - zero) * scale.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::int8 {

inline constexpr BitField kCodes{.offset = 0, .bits = 8, .run = 32};

template <int Group, bool HasZeros>
struct Variant {
  static constexpr Format kFormat{
      .name = "int8",
      .dtype = 20,
      .block = 32,
      .block_bytes = 32,
      .group = Group,
      .least = -128,
      .most = 127,
      .has_offsets = HasZeros,
      .sides = {.modifier = Modifier::zeros, .usual_zero = 128, .code_of_zero = 128}};

  static double value(Block block, int i) { return block.byte(i); }
};

using Definition = Variant<32, false>;
using WithZeros = Variant<32, true>;
using InShortGroups = Variant<16, true>;

}  // namespace tilemul::formats::int8
