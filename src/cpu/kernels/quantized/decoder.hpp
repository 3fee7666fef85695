// How kernels read a format.
//
// A packed block has the same word of each column side by side. So a decoder is the format's scalar
// definition over again, for a vector of columns and four values of k at once. It specialises
// Decoder for its Definition, in cpu/decoders/, with functions of a Block:
//
//     codes(block, i)       the codes of weights i to i + 3, a byte each
//     scale(block, group)   these two are exact, and not needed with side arrays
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
  static constexpr float kExcess = 1;  // by which q times the scale is too large
  // Direct kernels for more than one row are what it costs to tune a format.
  static constexpr int kMostDirectRows = 1;
  // It then has counting_scale(block) too: see Int8Sums.
  static constexpr bool kScalesArePowersOfTwo = false;
};

struct TunedDecoder : DecoderDefaults {
  static constexpr int kMostDirectRows = 4;
};

template <std::array<std::int8_t, 16> Values, int Bias>
inline constexpr ByteTable kTableOf = []<std::size_t... Codes>(std::index_sequence<Codes...>) {
  return ByteTable{static_cast<std::int8_t>(Values[Codes] + Bias)...};
}
(std::make_index_sequence<16>{});

template <class Isa>
TILEMUL_INLINE Codes from_panel(Codes codes, std::int64_t panel) {
  codes.data += panel * codes.panel_stride;
  codes.scales += panel * codes.scale_stride;
  return codes;
}

// One block of kLanes columns. Offsets are those within a block as GGUF stores it.
template <class InstructionSet, class Definition, Source S>
class Block {
 public:
  using Isa = InstructionSet;
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  static constexpr formats::Format kFormat = Definition::kFormat;
  static constexpr int kSlices = kFormat.block / kSlice;

  // `column` counts from the first of `from`, and lies in this one of its panels.
  TILEMUL_INLINE Block(const Codes& from, std::int64_t panel, std::int64_t column)
      : stride_(from.column_stride) {
    const std::byte* data = from.data + panel * from.panel_stride;
    words_ = data + column * (S == Source::packed ? 4 : stride_);
    if constexpr (kFormat.has_side_arrays()) {
      TILEMUL_UNROLL for (int group = 0; group < kSlice / kFormat.group; ++group) {
        const std::int64_t entry = (from.k + group * kFormat.group) >> from.shift;
        sides_[group] = from.scales + panel * from.scale_stride + entry * kEntryBytes + column * 4;
      }
    } else if constexpr (S == Source::packed) {
      loose_ = data + kFormat.words() * kLine + column * kLoose.size;
    }
    if constexpr (S == Source::beside_scales)
      loose_ = from.scales + panel * from.scale_stride + column * kLoose.size;
    if constexpr (S == Source::beside_scales &&
                  requires { Isa::load_dense_transposed(words_, held_); }) {
      if (stride_ == sizeof(std::uint32_t[4])) {
        Isa::load_dense_transposed(words_, held_);
        return;
      }
    }
    if constexpr (kHoldsWords) Isa::load_words_transposed(words_, stride_, held_);
  }

  TILEMUL_INLINE static void advance(Codes& codes, std::int64_t blocks = 1) {
    constexpr std::int64_t kBytes = kFormat.block_bytes * (S == Source::packed ? kPanel : 1);
    codes.data += blocks * (S == Source::beside_scales ? codes.block_stride : kBytes);
    if constexpr (S == Source::beside_scales) codes.scales += blocks * kPanel * kLoose.bytes();
    if constexpr (kFormat.has_side_arrays()) codes.k += static_cast<int>(blocks) * kSlice;
  }

  TILEMUL_INLINE Bits word(int offset) const {
    const int index = (offset - kFormat.first_word()) / 4;
    if constexpr (S == Source::packed) return load_as<Isa, Bits>(words_ + index * kLine);
    if constexpr (kHoldsWords) return held_[index];
    const int first = index < kFormat.words() / 4 * 4 ? index / 4 * 4 : kFormat.words() - 4;
    return among_four_words(4 * first, index - first);
  }

  // A loose field, in the lowest bits of each lane.
  TILEMUL_INLINE Bits loose(int offset) const {
    if constexpr (S == Source::blocks) {
      const int first = kLoose.offset == 0 ? 0 : kFormat.block_bytes - 16;
      const Bits bits = among_four_words(first - kFormat.first_word(), (offset - first) / 4);
      return bits >> (offset - first) % 4 * 8 & ((1U << 8 * kLoose.size) - 1);
    } else if constexpr (kLoose.size == 1) {
      return Isa::load_widened_bytes(loose_address(offset));
    } else {
      return reinterpret_cast<Bits>(Isa::template load<Type::bf16>(loose_address(offset))) >> 16;
    }
  }

  // Unless the source is blocks.
  TILEMUL_INLINE const std::byte* loose_address(int offset) const {
    return loose_ + (offset - kLoose.offset) * kPanel;
  }

  TILEMUL_INLINE Vec half(int offset) const {
    if constexpr (S == Source::blocks) return Isa::widen_halves(loose(offset));
    return Isa::template load<Type::f16>(loose_address(offset));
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

  TILEMUL_INLINE Vec scale(int group) const {
    if constexpr (kFormat.has_side_arrays()) {
      return load_as<Isa, Vec>(sides_[group]);
    } else {
      return Own::scale(*this, group);
    }
  }

  TILEMUL_INLINE Vec offset(int group) const {
    if constexpr (kFormat.has_side_arrays()) {
      return less_zero(group) * scale(group);
    } else {
      return Own::offset(*this, group);
    }
  }

  // With side arrays, what takes the zero point off q.
  TILEMUL_INLINE Vec less_zero(int group) const { return load_as<Isa, Vec>(sides_[group] + kLine); }

 private:
  using Own = Decoder<Definition>;

  static constexpr formats::LooseFields kLoose = kFormat.loose;
  static constexpr std::int64_t kEntryBytes = side_entry_bytes(kFormat);
  // Larger blocks are transposed as their words come up.
  static constexpr bool kHoldsWords = S != Source::packed && kFormat.words() == 4;

  // The compiler drops the shuffles for words that nothing asks for.
  TILEMUL_INLINE Bits among_four_words(int offset, int index) const {
    Bits four[4];
    Isa::load_words_transposed(words_ + offset, stride_, four);
    return four[index];
  }

  const std::byte* words_;
  const std::byte* loose_ = nullptr;
  const std::byte* sides_[2] = {};
  std::int64_t stride_;
  Bits held_[4];
};

// An array of make(source) for each constant source() that the format has. With side arrays the
// frame packs weights on their way, which halves the code.
template <class Definition, class Make>
constexpr auto by_source(const Make& make) {
  using enum Source;
  const auto first = make(std::integral_constant<Source, packed>{});
  BySource<std::remove_const_t<decltype(first)>> all{first};
  if constexpr (!Definition::kFormat.has_side_arrays()) {
    all[static_cast<int>(blocks)] = make(std::integral_constant<Source, blocks>{});
  }
  if constexpr (Definition::kFormat.has_more_layouts) {
    all[static_cast<int>(beside_scales)] = make(std::integral_constant<Source, beside_scales>{});
  }
  return all;
}

// The order of a group's steps. Where a word holds steps i and i + 4, it is then needed only
// briefly.
constexpr int step_in_turn(int turn, int steps) {
  return steps == kSteps ? turn / 2 + turn % 2 * 4 : turn;
}

// A `Form` has kSliceLines, and store(block, slice, to) for one vector, where `slice` counts within
// the block, and `to` is the vector's part of the slice's first line. Without __restrict, the
// compiler would work out again, after each store, what the slices have in common.
template <class Isa, class Definition, Source S, class Form>
[[gnu::noinline]] void decode_without_aliases(const std::byte* __restrict data, Codes from,
                                              std::int64_t panels, std::int64_t slices,
                                              std::byte* __restrict to) {
  from.data = data;
  constexpr std::int64_t kSliceBytes = Form::kSliceLines * kLine;
  using Own = Block<Isa, Definition, S>;
  // Large blocks take one vector at a time, to keep the code small.
  constexpr int kTogether = Own::kSlices == 1 ? kPerPanel<Isa> : 1;
  for (std::uint64_t column = 0; std::cmp_less(column, panels * kPanel);
       column += kTogether * Isa::kLanes) {
    const std::int64_t within = kTogether == kPerPanel<Isa> ? 0 : column % kPanel;
    std::byte* line = to + column / kPanel * kChunkSlices * kSliceBytes + within * 4;
    Codes codes = from_panel<Isa>(from, column / kPanel);
    for (std::int64_t first = 0; first < slices; first += Own::kSlices, Own::advance(codes)) {
      TILEMUL_UNROLL for (int v = 0; v < kTogether; ++v) {
        const Own block(codes, 0, within + v * Isa::kLanes);
        TILEMUL_UNROLL for (int slice = 0; slice < Own::kSlices; ++slice) {
          Form::store(block, slice, line + (first + slice) * kSliceBytes + v * Isa::kLanes * 4);
        }
      }
    }
  }
}

template <class Isa, class Definition, Source S, class Form>
void decode_slices(const Codes& from, std::int64_t panels, std::int64_t slices, std::byte* to) {
  decode_without_aliases<Isa, Definition, S, Form>(from.data, from, panels, slices, to);
}

// The one routine that packs.
template <class Isa, class Definition>
[[gnu::noinline]] void interleave(const Codes& from, std::int64_t blocks,
                                  std::byte* __restrict to) {
  constexpr formats::Format kFormat = Definition::kFormat;
  constexpr int kWords = kFormat.words();
  constexpr formats::LooseFields kLoose = kFormat.loose;
  static_assert(kWords >= 4 && kWords * 4 + kLoose.bytes() == kFormat.block_bytes);
  for (std::int64_t block = 0; block < blocks; ++block, to += kPanel * kFormat.block_bytes) {
    for (std::int64_t column = 0; column < kPanel; column += Isa::kLanes) {
      const std::byte* words =
          from.data + column * from.column_stride + block * kFormat.block_bytes;
      for (int next = 0; next < kWords; next += 4) {
        const int first = next + 4 <= kWords ? next : kWords - 4;  // the last four may overlap
        typename Isa::Bits four[4];
        Isa::load_words_transposed(words + 4 * first, from.column_stride, four);
        TILEMUL_UNROLL for (int i = 0; i < 4; ++i)
            store_as<Isa>(to + (first + i) * kLine + column * 4, four[i]);
      }
      const std::byte* loose = words + (kLoose.offset - kFormat.first_word());
      TILEMUL_UNROLL for (int lane = 0; lane < Isa::kLanes; ++lane, loose += from.column_stride) {
        TILEMUL_UNROLL for (int i = 0; i < kLoose.count; ++i) {
          std::memcpy(to + kWords * kLine + (i * kPanel + column + lane) * kLoose.size,
                      loose + i * kLoose.size, kLoose.size);
        }
      }
    }
  }
}

// A block of 256 makes too much code to have each routine twice. So in place, most of them take it
// packed, a panel at a time.
template <class Isa, class Definition>
class PackedOnTheWay {
 public:
  static constexpr bool kIsLarge = Definition::kFormat.block == kChunk;

  TILEMUL_INLINE Codes pack(Codes from, std::int64_t panel, std::int64_t block) {
    from.data += panel * from.panel_stride + block * Definition::kFormat.block_bytes;
    interleave<Isa, Definition>(from, 1, packed_);
    return {packed_};
  }

 private:
  alignas(kLine) std::byte packed_[kPanel * Definition::kFormat.block_bytes];
};

template <class Isa, class Definition, std::int64_t SliceLines, Decode FromPacked>
void pack_and_decode(const Codes& from, std::int64_t panels, std::int64_t slices, std::byte* to) {
  PackedOnTheWay<Isa, Definition> way;
  for (std::int64_t panel = 0; panel < panels; ++panel, to += kChunkSlices * SliceLines * kLine) {
    FromPacked(way.pack(from, panel, 0), 1, slices, to);
  }
}

template <class Isa, class Definition, class Form>
constexpr BySource<Decode> decodes() {
  return by_source<Definition>([](auto source) -> Decode {
    if constexpr (source() != Source::packed && PackedOnTheWay<Isa, Definition>::kIsLarge) {
      return pack_and_decode<Isa, Definition, Form::kSliceLines,
                             decode_slices<Isa, Definition, Source::packed, Form>>;
    } else {
      return decode_slices<Isa, Definition, source(), Form>;
    }
  });
}

}  // namespace tilemul::cpu::quantized::kernels
