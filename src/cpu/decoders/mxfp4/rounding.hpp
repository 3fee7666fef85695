// Between floats and MXFP4. formats/mxfp4.hpp has the scalar definitions.
#pragma once

#include "cpu/decoders/mxfp4/decoder.hpp"
#include "cpu/kernels/quantized/rounding.hpp"

namespace tilemul::cpu::quantized::kernels {

using formats::mx::kCodeBytes;

template <class Isa>
class ToMxfp4 {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  using Some = Slices<Isa>;

 public:
  static void quantize(const float* values, std::int64_t blocks, formats::mx::Rule rule,
                       std::byte* to) {
    using Half = std::uint32_t __attribute__((vector_size(kCodeBytes)));
    for (std::int64_t first = 0; first < blocks; first += Some::kAtOnce) {
      const Ints exponents = exponents_for(Some::largest_of(values, first, blocks), rule);
      const Vec factors = reciprocals_of(exponents);
      for (int i = 0; i < Some::kAtOnce && first + i < blocks; ++i, to += 1 + kCodeBytes) {
        std::uint8_t wide[kSlice] = {};
        if (exponents[i] != formats::mx::kNanScale) {
          TILEMUL_UNROLL for (int part = 0; part < Some::kParts; ++part) {
            const float* from = values + (first + i) * kSlice + part * Some::kInPart * Isa::kLanes;
            Some::store_part(wide, part, codes_for(from, factors[i]));
          }
        }
        Half halves[2];
        std::memcpy(halves, wide, sizeof wide);
        const Half both = halves[0] | halves[1] << 4;
        to[0] = static_cast<std::byte>(exponents[i]);
        std::memcpy(to + 1, &both, sizeof both);
      }
    }
  }

  // As a Rounding of A.
  TILEMUL_INLINE explicit ToMxfp4(Ints largest) {
    const Ints exponents = exponents_for(largest, formats::mx::Rule::even);
    scales = reinterpret_cast<Vec>(reinterpret_cast<Bits>(exponents + 1) << 23);
    operands = reciprocals_of(exponents);
  }

  TILEMUL_INLINE static Bytes round(const float* values, float factor) {
    return Decoder<Mxfp4>::values_of<Isa, 0>(reinterpret_cast<Bits>(codes_for(values, factor)));
  }

  Vec scales;
  Vec operands;

 private:
  TILEMUL_INLINE static Ints exponents_for(Ints largest, formats::mx::Rule rule) {
    using enum formats::mx::Rule;
    Ints exponents;
    if (rule == rceil) {
      const auto sixth = reinterpret_cast<Ints>(reinterpret_cast<Vec>(largest) * (1.0F / 6));
      exponents = (sixth > 0x400000) & ((sixth + 0x7FFFFF) >> 23);
    } else {
      const std::int32_t carry = rule == even ? 0x200000 : rule == ceil ? 0x7FFFFF : 0;
      exponents = Isa::max(((largest + carry) >> 23) - 2, Ints{});
    }
    return largest == Some::kInfinity ? formats::mx::kNanScale : exponents;
  }

  // A finite block's scale is at most 253, so these are normal.
  TILEMUL_INLINE static Vec reciprocals_of(Ints exponents) {
    return reinterpret_cast<Vec>(reinterpret_cast<Bits>(254 - exponents) << 23);
  }

  // Adding a power of two whose last place is the step of the codes nearby rounds to that step,
  // with ties to even, and leaves the number of steps in the low bits.
  TILEMUL_INLINE static Bytes codes_for(const float* values, float factor) {
    Bits codes[Some::kInPart];
    TILEMUL_UNROLL for (int i = 0; i < Some::kInPart; ++i) {
      const Vec x = load_floats<Isa>(values + i * Isa::kLanes);
      const auto size = reinterpret_cast<Bits>(x * factor) & Some::kMagnitude;
      const auto binade = reinterpret_cast<Bits>(
          Isa::max(reinterpret_cast<Ints>(size & Some::kInfinity), Ints{} + 0x3F800000));
      const auto rounded = reinterpret_cast<Bits>(reinterpret_cast<Vec>(size) +
                                                  reinterpret_cast<Vec>(binade + (22U << 23)));
      const auto code = reinterpret_cast<Ints>((rounded + (binade >> 22) + 2U) & 15U);
      codes[i] = reinterpret_cast<Bits>(Isa::min(code, Ints{} + 7)) |
                 ((reinterpret_cast<Bits>(x) >> 28) & 8U);
    }
    return Isa::narrow_to_bytes(codes);
  }
};

template <class Isa>
void dequantize_mxfp4(const std::byte* from, std::int64_t blocks, float* values) {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Ints = typename Isa::Ints;
  const auto values_of = [](Bits codes) TILEMUL_LAMBDA {
    const auto size = reinterpret_cast<Ints>(codes & 7U);
    const Ints bits = (size > 0) & (0x3F000000 + ((size > 1) & (size << 22)));
    return reinterpret_cast<Vec>(reinterpret_cast<Bits>(bits) | (codes & 8U) << 28);
  };
  for (std::int64_t block = 0; block < blocks; ++block, from += 1 + kCodeBytes, values += kSlice) {
    const auto exponent = static_cast<std::uint32_t>(from[0]);
    // Scale 0 is a subnormal, and 255 a NaN: both have the first bit of the mantissa.
    const std::uint32_t mantissa = exponent == 0 || exponent == 255 ? 0x400000 : 0;
    const auto scale = reinterpret_cast<Vec>(Bits{} + (exponent << 23 | mantissa));
    TILEMUL_UNROLL for (int j = 0; j < kCodeBytes; j += Isa::kLanes) {
      const Bits pairs = Isa::load_widened_bytes(from + 1 + j);
      store_floats<Isa>(values + j, values_of(pairs & 15U) * scale);
      store_floats<Isa>(values + j + kCodeBytes, values_of(pairs >> 4) * scale);
    }
  }
}

}  // namespace tilemul::cpu::quantized::kernels
