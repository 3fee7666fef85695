#pragma once

#include "cpu/decoders/q4_k.hpp"
#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/q5_k.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::q5_k::Definition> : Decoder<formats::q4_k::Definition> {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::q5_k::kLowBits, i) | block.field(formats::q5_k::kHighBits, i, 4);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
