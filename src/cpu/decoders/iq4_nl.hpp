#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/iq4_nl.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::iq4_nl::Definition> : TunedDecoder {
  static constexpr auto kValues = formats::iq4_nl::kValues;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::iq4_nl::kCodes, i);
  }
  TILEMUL_INLINE static auto scale(const auto& block, int /*group*/) { return block.half(0); }
};

}  // namespace tilemul::cpu::quantized::kernels
