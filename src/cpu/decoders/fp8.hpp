#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/fp8.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::fp8::Definition> : DecoderDefaults {
  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::fp8::kCodes, i);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
