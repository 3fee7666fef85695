#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q5_1.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q5_1::Definition> : DecoderDefaults {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q5_1::kLowBits, i) | block.field(formats::q5_1::kHighBits, i, 4);
  }
  TILEMUL_INLINE static auto scale(const auto& block, int /*group*/) { return block.half(0); }
  TILEMUL_INLINE static auto offset(const auto& block, int /*group*/) { return block.half(2); }
};

}  // namespace tilemul::cpu::quantized::kernels
