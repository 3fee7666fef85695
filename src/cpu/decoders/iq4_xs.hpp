#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/iq4_xs.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::iq4_xs::Definition> : DecoderDefaults {
  static constexpr auto kValues = formats::iq4_nl::kValues;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::iq4_xs::kCodes, i);
  }

  // The multiples of even groups are in the low nibbles of a word, and those of odd groups in the
  // high ones. Their top bits lie the same way in the nibbles of a loose field, which are spread to
  // bytes.
  template <class AnyBlock>
  TILEMUL_INLINE static auto scale(const AnyBlock& block, int group) {
    using Isa = typename AnyBlock::Isa;
    auto high = block.loose(formats::iq4_xs::kHighScaleBits.offset);
    high = (high | high << 8) & 0x00FF00FFU;
    high = high | high << 4;
    const int odd = group % 2;
    const auto four = (block.word(formats::iq4_xs::kLowScaleBits.offset) >> 4 * odd & 0x0F0F0F0FU) |
                      (high << (4 - 2 * odd) & 0x30303030U);
    return block.multiple_of_half(0, add_to_bytes<Isa>(four, -32), group / 2);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
