#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q5_0.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q5_0::Definition> : DecoderDefaults {
  static constexpr int kMostDirectRows = 3;
  static constexpr int kZero = 16;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q5_0::kLowBits, i) | block.field(formats::q5_0::kHighBits, i, 4);
  }
  TILEMUL_INLINE static auto scale(const auto& block, int /*group*/) { return block.half(0); }
};

}  // namespace tilemul::cpu::quantized::kernels
