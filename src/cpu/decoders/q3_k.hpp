#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q3_k.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q3_k::Definition> : DecoderDefaults {
  static constexpr int kZero = 4;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q3_k::kLowBits, i) | block.field(formats::q3_k::kHighBits, i, 2);
  }

  template <class AnyBlock>
  TILEMUL_INLINE static auto scale(const AnyBlock& block, int group) {
    const int first = group / 4 * 4;
    const auto four = block.field(formats::q3_k::kLowScaleBits, first) |
                      block.field(formats::q3_k::kHighScaleBits, first, 4);
    return block.multiple_of_half(108, add_to_bytes<typename AnyBlock::Isa>(four, -32), group % 4);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
