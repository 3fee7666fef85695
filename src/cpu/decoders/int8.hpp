#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/int8.hpp"

namespace tilemul::cpu::quantized::kernels {

template <int Group, bool HasZeros>
struct Decoder<formats::int8::Variant<Group, HasZeros>> : DecoderDefaults {
  static constexpr int kMostDirectRows = Group == kSlice ? TunedDecoder::kMostDirectRows : 1;
  static constexpr int kZero = 128;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::int8::kCodes, i);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
