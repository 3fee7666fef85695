// Unsigned codes of 4 bits, with arrays of scales and zero points: (code - zero) * scale.
#pragma once

#include "formats/format.hpp"

namespace tilemul::formats::int4 {

inline constexpr BitField kCodes{.offset = 0, .bits = 4, .run = 1};

// Without zero points q is signed, which saves the offset.
template <int Group, bool HasZeros>
struct Variant {
  static constexpr int kCodeOfZero = HasZeros ? 0 : 8;
  static constexpr Format kFormat{
      .name = "int4",
      .dtype = 19,
      .block = 32,
      .block_bytes = 16,
      .group = Group,
      .least = -kCodeOfZero,
      .most = 15 - kCodeOfZero,
      .has_offsets = HasZeros,
      .sides = {.modifier = Modifier::zeros, .usual_zero = 8, .code_of_zero = kCodeOfZero}};

  static double value(Block block, int i) { return block.field(kCodes, i); }
};

using Definition = Variant<32, false>;
using WithZeros = Variant<32, true>;
using InShortGroups = Variant<16, true>;

}  // namespace tilemul::formats::int4
