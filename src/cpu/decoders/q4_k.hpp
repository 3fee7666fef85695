#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q4_k.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q4_k::Definition> : TunedDecoder {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q4_k::kCodes, i);
  }

  TILEMUL_INLINE static auto scale(const auto& block, int group) {
    return block.multiple_of_half(0, multiples(block, group, false), group % 4);
  }

  TILEMUL_INLINE static auto offset(const auto& block, int group) {
    return block.multiple_of_half(2, multiples(block, group, true), group % 4, -1);
  }

 private:
  // Of the four groups that `group` is among.
  template <class AnyBlock>
  TILEMUL_INLINE static typename AnyBlock::Bits multiples(const AnyBlock& block, int group,
                                                          bool of_offset) {
    using formats::q4_k::kMultiples;
    const auto own = block.word(kMultiples + (of_offset ? 4 : 0));
    if (group < 4) return own & 0x3F3F3F3FU;
    return block.field({kMultiples + 8, 4, 4}, of_offset ? 4 : 0) | (own >> 2 & 0x30303030U);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
