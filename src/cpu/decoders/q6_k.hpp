#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q6_k.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q6_k::Definition> : TunedDecoder {
  static constexpr int kZero = 32;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q6_k::kLowBits, i) | block.field(formats::q6_k::kHighBits, i, 4);
  }

  TILEMUL_INLINE static auto scale(const auto& block, int group) {
    return block.multiple_of_half(208, block.field(formats::q6_k::kMultiples, group / 4 * 4),
                                  group % 4);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
