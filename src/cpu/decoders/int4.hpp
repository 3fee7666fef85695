#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/int4.hpp"

namespace tilemul::cpu::quantized::kernels {

template <int Group, bool HasZeros>
struct Decoder<formats::int4::Variant<Group, HasZeros>> : DecoderDefaults {
  static constexpr int kMostDirectRows = Group == kSlice ? TunedDecoder::kMostDirectRows : 1;
  static constexpr int kZero = formats::int4::Variant<Group, HasZeros>::kCodeOfZero;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(evens_first(Group), i);
  }
};

}  // namespace tilemul::cpu::quantized::kernels
