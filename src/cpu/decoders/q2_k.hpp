#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q2_k.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q2_k::Definition> : DecoderDefaults {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q2_k::kCodes, i);
  }

  TILEMUL_INLINE static auto scale(const auto& block, int group) {
    return block.multiple_of_half(80, block.field(formats::q2_k::kMultiples, group / 4 * 4),
                                  group % 4);
  }

  TILEMUL_INLINE static auto offset(const auto& block, int group) {
    return block.multiple_of_half(82, block.field(formats::q2_k::kMultiples, 16 + group / 4 * 4),
                                  group % 4, -1);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
