#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/nvfp4.hpp"

namespace tilemul::cpu::quantized::kernels {

template <>
struct Decoder<formats::nvfp4::Definition> : DecoderDefaults {
  static constexpr auto kValues = formats::mx::kDoubledValues;
  static constexpr float kExcess = 2;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(evens_first(16), i);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
