// How kernels read a format.
//
// A packed block has the same word of each column side by side. So a decoder is the format's scalar
// definition over again, for a vector of columns and four values of k at once. It specialises
// Decoder for its Definition, in cpu/decoders/, with functions of a PackedBlock:
//
//     codes(block, i)       the codes of weights i to i + 3, a byte each
//     scale(block, group)   these two are exact
//     offset(block, group)  if the format has offsets
//
// Then q is the code less kZero, or else that entry of kValues. Once kernels are unrolled, `i` and
// `group` are constants, and the compiler shares what several calls have in common.
#pragma once

#include <utility>

#include "cpu/kernels/quantized/primitives.hpp"

namespace tilemul::cpu::quantized::kernels {

template <class Definition>
struct Decoder;

// What a decoder need not say.
struct DecoderDefaults {
  static constexpr int kZero = 0;
  // Direct kernels for more than one row are what it costs to tune a format.
  static constexpr int kMostDirectRows = 1;
  // It then has counting_scale(block) too: see Int8Sums.
  static constexpr bool kScalesArePowersOfTwo = false;
  // Blocks that are quick to decode need several vectors at once to keep the units busy.
  static constexpr bool kTakesWideTiles = false;
};

struct TunedDecoder : DecoderDefaults {
  static constexpr int kMostDirectRows = 4;
};

template <std::array<std::int8_t, 16> Values, int Bias>
inline constexpr ByteTable kTableOf = []<std::size_t... Codes>(std::index_sequence<Codes...>) {
  return ByteTable{static_cast<std::int8_t>(Values[Codes] + Bias)...};
}
(std::make_index_sequence<16>{});

// One block of kLanes columns. Offsets are those within a block as GGUF stores it.
template <class InstructionSet, class Definition>
class PackedBlock {
 public:
  using Isa = InstructionSet;
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  static constexpr formats::Format kFormat = Definition::kFormat;
  static constexpr std::int64_t kBytes = kPanel * kFormat.block_bytes;  // of a panel's block
  static constexpr int kSlices = kFormat.block / kSlice;

  // `column` counts from the first of `from`, and may lie in a later panel.
  TILEMUL_INLINE PackedBlock(const Packed& from, std::int64_t column)
      : words_(from.data + column / kPanel * from.panel_stride + column % kPanel * 4),
        loose_(from.data + column / kPanel * from.panel_stride + kFormat.words() * kLine +
               column % kPanel * kFormat.loose.size) {}

  TILEMUL_INLINE Bits word(int offset) const {
    return load_as<Isa, Bits>(words_ + (offset - kFormat.first_word()) / 4 * kLine);
  }

  TILEMUL_INLINE const std::byte* loose_field(int offset) const {
    return loose_ + (offset - kFormat.loose.offset) * kPanel;
  }
  TILEMUL_INLINE Vec half(int offset) const {
    return Isa::template load<Type::f16>(loose_field(offset));
  }

  // Entries i to i + 3 of a field, a byte each, shifted up by `up` bits.
  TILEMUL_INLINE Bits field(formats::BitField of, int i, int up = 0) const {
    const int byte = of.byte_of(i) - kFormat.first_word();
    const Bits bytes = word(of.byte_of(i));
    const int down = of.shift_of(i) - up;
    if (of.bits == 8) return bytes;
    if (of.run == 1) {  // four single bits in a row, which a multiply spreads without a carry
      const Bits four = bytes >> (byte % 4 * 8 + of.shift_of(i)) & 15U;
      return four * (0x204081U << up) & (0x01010101U << up);
    }
    if (of.bits == 4 && down == 4) return high_nibbles_of<Isa>(bytes);
    return (down >= 0 ? bytes >> down : bytes << -down) & (0x01010101U * of.mask() << up);
  }

  // The f16 at `offset` times signed byte `index` of each lane.
  template <class Vector>
  TILEMUL_INLINE Vec multiple_of_half(int offset, Vector multiples, int index,
                                      float sign = 1) const {
    return half(offset) * (sign / kOfTopByte) *
           Isa::byte_to_float(reinterpret_cast<Bytes>(multiples), index);
  }

  // q + Bias for weights i to i + 3.
  template <int Bias>
  TILEMUL_INLINE Bytes weights(int i) const {
    if constexpr (requires { Own::template weights<Bias>(*this, i); }) {
      return Own::template weights<Bias>(*this, i);
    } else if constexpr (requires { Own::kValues; }) {
      return Isa::look_up(kTableOf<Own::kValues, Bias>, Own::codes(*this, i));
    } else {
      return add_to_bytes<Isa>(Own::codes(*this, i), Bias - Own::kZero);
    }
  }

  TILEMUL_INLINE Vec scale(int group) const { return Own::scale(*this, group); }
  TILEMUL_INLINE Vec offset(int group) const { return Own::offset(*this, group); }

 private:
  using Own = Decoder<Definition>;

  const std::byte* words_;
  const std::byte* loose_;
};

// The order of a group's steps. Where a word holds steps i and i + 4, it is then needed only
// briefly.
constexpr int step_in_turn(int turn, int steps) {
  return steps == kSteps ? turn / 2 + turn % 2 * 4 : turn;
}

// Calls body(block, slice, to) for each vector of each slice, where `slice` counts within the
// block, and `to` is the vector's part of the slice's first line.
template <class Isa, class Definition, std::int64_t SliceLines, class Body>
TILEMUL_INLINE void decode_slices(const Packed from, std::int64_t panels, std::int64_t slices,
                                  std::byte* to, const Body& body) {
  using Block = PackedBlock<Isa, Definition>;
  // Large blocks take one vector at a time, to keep the code small.
  constexpr int kTogether = Block::kSlices == 1 ? kPerPanel<Isa> : 1;
  for (std::uint64_t column = 0; std::cmp_less(column, panels * kPanel);
       column += kTogether * Isa::kLanes) {
    const std::int64_t within = kTogether == kPerPanel<Isa> ? 0 : column % kPanel;
    const std::byte* data = from.data + column / kPanel * from.panel_stride;
    std::byte* line = to + column / kPanel * kChunkSlices * SliceLines * kLine + within * 4;
    for (std::int64_t first = 0; first < slices; first += Block::kSlices, data += Block::kBytes) {
      TILEMUL_UNROLL for (int v = 0; v < kTogether; ++v) {
        const Block block({data, 0}, within + v * Isa::kLanes);
        TILEMUL_UNROLL for (int slice = 0; slice < Block::kSlices; ++slice) {
          body(block, slice, line + (first + slice) * SliceLines * kLine + v * Isa::kLanes * 4);
        }
      }
    }
  }
}

// The one routine that packs.
template <class Isa, class Definition>
void interleave(const InPlace& source, std::int64_t blocks, std::byte* to) {
  constexpr formats::Format kFormat = Definition::kFormat;
  constexpr int kWords = kFormat.words();
  constexpr formats::LooseFields kLoose = kFormat.loose;
  static_assert(kWords >= 4 && kWords * 4 + kLoose.bytes() == kFormat.block_bytes);
  const InPlace from = source;  // the stores cannot alias this
  for (std::int64_t column = 0; column < kPanel; column += Isa::kLanes) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::byte* words = from.words + column * from.stride + block * from.block_stride;
      std::byte* lines = to + block * kPanel * kFormat.block_bytes;
      for (int next = 0; next < kWords; next += 4) {
        const int first = next + 4 <= kWords ? next : kWords - 4;  // the last four may overlap
        typename Isa::Bits four[4];
        Isa::load_words_transposed(words + 4 * first, from.stride, four);
        TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
          store_as<Isa>(lines + (first + i) * kLine + column * 4, four[i]);
        }
      }
      if (kFormat.has_side_arrays && from.loose_lies_apart) continue;
      // The integer units have nothing else to do.
      const std::byte* loose = words + (kLoose.offset - kFormat.first_word());
      TILEMUL_UNROLL for (int lane = 0; lane < Isa::kLanes; ++lane) {
        TILEMUL_UNROLL for (int i = 0; i < kLoose.count; ++i) {
          std::memcpy(lines + kWords * kLine + (i * kPanel + column + lane) * kLoose.size,
                      loose + lane * from.stride + i * kLoose.size, kLoose.size);
        }
      }
    }
  }
}

}  // namespace tilemul::cpu::quantized::kernels
