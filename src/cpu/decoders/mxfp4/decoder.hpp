// MXFP4's scales are powers of two, from 2^-127 to 2^127, which is more than f32 has.
//
// The byte e becomes 2^(e - 126), which is never subnormal, and is infinite from 254 up. With q
// twice a code's value, every sum is then four times too large, until the frame scales it back.
// That spares the kernels every test for extreme scales: what goes wrong is not finite, and
// quantized/repair.hpp mends it.
#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "formats/descriptors/mxfp4.hpp"

namespace tilemul::cpu::quantized::kernels {

using Mxfp4 = formats::mxfp4::Definition;

template <class Isa, Source S>
using Mxfp4Block = Block<Isa, Mxfp4, S>;

template <>
struct Decoder<Mxfp4> : DecoderDefaults {
  static constexpr int kMostDirectRows = 8;
  static constexpr bool kScalesArePowersOfTwo = true;
  static constexpr float kExcess = 4;

  TILEMUL_INLINE static auto codes(const auto& block, int i) {
    return block.field(formats::mxfp4::kCodes, i);
  }

  template <int Bias, class Isa, Source S>
  TILEMUL_INLINE static typename Isa::Bytes weights(const Mxfp4Block<Isa, S>& block, int i) {
    return values_of<Isa, Bias>(codes(block, i));
  }

  template <class Isa, Source S>
  TILEMUL_INLINE static typename Isa::Vec scale(const Mxfp4Block<Isa, S>& block, int /*group*/) {
    return scales_of<Isa>(block.loose(0));
  }

  template <class Isa, Source S>
  TILEMUL_INLINE static typename Isa::Vec counting_scale(const Mxfp4Block<Isa, S>& block) {
    if constexpr (S != Source::blocks && requires { Isa::load_counters(nullptr, 0); }) {
      return Isa::load_counters(block.loose_address(0), 1 + kMantissaBits);
    } else {
      return counting_scales_of<Isa>(block.loose(0));
    }
  }

  template <class Isa, int Bias>
  TILEMUL_INLINE static typename Isa::Bytes values_of(typename Isa::Bits codes) {
    using Bytes = typename Isa::Bytes;
    if constexpr (requires { requires Isa::kLooksUpSlowly; }) {
      const auto code = reinterpret_cast<Bytes>(codes);
      const Bytes size = code & 7;
      const Bytes doubled = size + ((size > 4) & (size - 4)) + ((size == 7) & 2);
      const Bytes negative = code > 7;
      return (doubled ^ negative) - negative + std::int8_t{Bias};
    } else {
      return Isa::look_up(kTableOf<formats::mx::kDoubledValues, Bias>, codes);
    }
  }

  template <class Isa>
  TILEMUL_INLINE static typename Isa::Vec scales_of(typename Isa::Bits exponents) {
    using Ints = typename Isa::Ints;
    return reinterpret_cast<typename Isa::Vec>(
        Isa::min(reinterpret_cast<Ints>(exponents) + 1, Ints{} + 255) << kMantissaBits);
  }

  // The float whose last place is the scale. It is NaN for bytes above 230.
  template <class Isa>
  TILEMUL_INLINE static typename Isa::Vec counting_scales_of(typename Isa::Bits exponents) {
    const auto power =
        reinterpret_cast<typename Isa::Bits>(scales_of<Isa>(exponents + kMantissaBits));
    return reinterpret_cast<typename Isa::Vec>(power | 0x400000U);  // room for sums of either sign
  }

 private:
  static constexpr unsigned kMantissaBits = 23;
};

}  // namespace tilemul::cpu::quantized::kernels
