// How kernels read MXFP4 weights. Beyond what simd.hpp lists, an instruction set provides:
//
//   Ints, Bytes                      GNU vectors of int32 and int8, as wide as Vec
//   kMxFloatPanels, kMxIntegerPanels, kMxDecodedPanels     its tile sizes: see table.hpp
//   load_words_transposed(p, stride, out)    out[j] is word j of kLanes rows of 16 bytes
//   load_widened_bytes(p)            kLanes bytes, one in each lane
//   narrow_to_bytes(lanes)           the reverse, for four vectors whose lanes are below 256
//   split_pairs(a, b)                moves the even elements to a, and the odd ones to b
//   decode<Offset>(codes)            for each byte, twice its code's value, plus the offset
//   widen_codes(codes, out)          out[i] is half the value of byte i of each lane
//   multiply_bytes(sums, u, s)       adds the products of each lane's four unsigned and signed
//   bytes fold_sums(sums)                  adds all lanes into one sums_to_floats(sums) right if
//   each of a block's true sums is at most 32 x 127 x 12
//
// How a lane holds its sum is the instruction set's own affair. It may wrap on the way.
#pragma once

#include "cpu/kernels/simd.hpp"
#include "cpu/mx/kernel.hpp"

namespace tilemul::cpu::mx::kernels {

using cpu::kernels::broadcast_from;
using cpu::kernels::load_floats;
using cpu::kernels::store_floats;

template <class Isa>
inline constexpr int kPerPanel = kPanel / Isa::kLanes;

template <class Isa, class Vector>
TILEMUL_INLINE Vector load_as(const void* from) {
  return reinterpret_cast<Vector>(
      Isa::template load<Type::f32>(static_cast<const std::byte*>(from)));
}

template <class Isa, class Vector>
TILEMUL_INLINE void store_as(void* to, Vector value) {
  Isa::template store<Type::f32>(static_cast<std::byte*>(to),
                                 reinterpret_cast<typename Isa::Vec>(value));
}

template <class Isa, class Vector>
TILEMUL_INLINE Vector broadcast_as(const void* from) {
  return reinterpret_cast<Vector>(broadcast_from<Isa>(static_cast<const std::byte*>(from)));
}

// One block of kLanes columns.
template <class Isa, Source S>
class BlockCodes {
 public:
  using Bits = typename Isa::Bits;

  // `vector` counts from the first column of `codes`.
  TILEMUL_INLINE void load(const Codes& codes, int vector) {
    const int panel = vector / kPerPanel<Isa>;
    const int column = vector % kPerPanel<Isa> * Isa::kLanes;
    const std::byte* block = codes.data + panel * codes.panel_stride;
    if constexpr (S == Source::packed) {
      packed_ = block + column * 4;
      scales_ = block + kPackedScales + column;
    } else {
      Isa::load_words_transposed(block + column * codes.row_stride, codes.row_stride, words_);
      scales_ = codes.scales + panel * codes.scale_panel_stride + column;
    }
  }

  // Four codes of each column, a byte each.
  TILEMUL_INLINE Bits step(int index) const {
    const Bits word =
        S == Source::packed ? load_as<Isa, Bits>(packed_ + index % 4 * kLine) : words_[index % 4];
    return (index < 4 ? word : word >> 4) & 0x0F0F0F0FU;
  }

  TILEMUL_INLINE typename Isa::Vec scales() const {
    const auto next = reinterpret_cast<typename Isa::Ints>(Isa::load_widened_bytes(scales_)) + 1;
    return reinterpret_cast<typename Isa::Vec>((next < 255 ? next : 255) << 23);
  }

 private:
  const std::byte* packed_;
  const std::byte* scales_;
  Bits words_[4];
};

template <class Isa, Source S>
TILEMUL_INLINE void next_block(Codes& codes) {
  codes.data += S == Source::packed ? kPackedBlockBytes : codes.block_stride;
  if constexpr (S == Source::rows) codes.scales += kPanel;
}

template <class Isa, Source S>
TILEMUL_INLINE Codes from_panel(Codes codes, std::int64_t panel) {
  codes.data += panel * codes.panel_stride;
  if constexpr (S == Source::rows) codes.scales += panel * codes.scale_panel_stride;
  return codes;
}

}  // namespace tilemul::cpu::mx::kernels
