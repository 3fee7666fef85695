#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q4_1.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q4_1::Definition> : DecoderDefaults {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q4_1::kCodes, i);
  }
  TILEMUL_INLINE static auto scale(const auto& block, int /*group*/) { return block.half(0); }
  TILEMUL_INLINE static auto offset(const auto& block, int /*group*/) { return block.half(2); }
};

}  // namespace tilemul::cpu::quantized::kernels
