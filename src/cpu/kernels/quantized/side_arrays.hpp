// Side arrays come in several types, and their groups in any length. So that kernels need know
// neither, the scales and zero points of a span are first widened to lines of f32.
#pragma once

#include "cpu/kernels/quantized/primitives.hpp"

namespace tilemul::cpu::quantized::kernels {

// An E4M3 that is shifted to an f16's places is this many times too small, subnormals included.
inline constexpr float kOfE4m3AsHalf = 0x1p8F;

// Takes the high byte of each 16 bits, whose low byte is zero.
template <class Isa>
TILEMUL_INLINE typename Isa::Bits e4m3_as_halves(typename Isa::Bits bytes) {
  using Shorts [[gnu::vector_size(sizeof bytes)]] = std::int16_t;
  using Bits = typename Isa::Bits;
  // The shift copies the sign to the exponent's top bit, which must be set for NaN alone. Only NaN
  // carries into that bit when one is added to its last place. What carries out of a half lands
  // below the next one's last place.
  const auto shifted = reinterpret_cast<Bits>(reinterpret_cast<Shorts>(bytes) >> 1);
  return shifted ^ ((shifted + 0x00800080U) & 0x40004000U);
}

template <class Isa, formats::SideType T>
TILEMUL_INLINE typename Isa::Vec load_side(const std::byte* from) {
  if constexpr (T == formats::SideType::u8) {
    return __builtin_convertvector(
        reinterpret_cast<typename Isa::Ints>(Isa::load_widened_bytes(from)), typename Isa::Vec);
  } else if constexpr (T == formats::SideType::e4m3) {
    return Isa::widen_halves(e4m3_as_halves<Isa>(Isa::load_widened_bytes(from) << 8)) *
           kOfE4m3AsHalf;
  } else {
    return Isa::template load<static_cast<Type>(T)>(from);
  }
}

template <class Isa, formats::SideType T>
void widen_side(const SideLines& given) {
  constexpr std::int64_t kSize = size_of(T);
  const SideLines job = given;  // the stores cannot alias this
  typename Isa::Vec factors[kPerPanel<Isa>];
  TILEMUL_UNROLL for (int v = 0; v < kPerPanel<Isa>; ++v) {
    factors[v] = job.factors != nullptr ? load_floats<Isa>(job.factors + v * Isa::kLanes)
                                        : Isa::broadcast(1);
  }
  const std::byte* from = job.from;
  std::byte* to = job.to;
  for (std::int64_t line = 0, left = job.first_repeats; line < job.lines;
       ++line, to += job.stride) {
    Prefetcher::fetch(reinterpret_cast<std::uintptr_t>(from) + job.ahead);
    TILEMUL_UNROLL for (int v = 0; v < kPerPanel<Isa>; ++v) {
      store_as<Isa>(to + v * Isa::kLanes * 4,
                    Isa::fma(load_side<Isa, T>(from + v * Isa::kLanes * kSize), factors[v],
                             Isa::broadcast(job.addend)));
    }
    if (--left == 0) {
      left = job.repeats;
      from += kPanel * kSize;
    }
  }
}

template <class Isa>
constexpr auto side_wideners() {
  using enum formats::SideType;
  return std::array{widen_side<Isa, f32>, widen_side<Isa, f16>, widen_side<Isa, bf16>,
                    widen_side<Isa, u8>, widen_side<Isa, e4m3>};
}

}  // namespace tilemul::cpu::quantized::kernels
