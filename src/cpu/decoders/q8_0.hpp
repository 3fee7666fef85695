#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q8_0.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q8_0::Definition> : TunedDecoder {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q8_0::kCodes, i);
  }
  TILEMUL_INLINE static auto scale(const auto& block, int /*group*/) { return block.half(0); }
};

}  // namespace tilemul::cpu::quantized::kernels
