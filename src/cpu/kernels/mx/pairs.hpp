// MXFP4 weights as pairs of bf16, with the scale in their exponents: see mx/pairs.hpp. Beyond
// load_words_transposed and load_widened_bytes of codes.hpp, an instruction set provides:
//
//   kMxPairPanels                 entry i is the width of the direct tile with i + 1 rows
//   multiply_pairs(a, b, sum)     as for floats; both are for direct kernels only
//   look_up_halves(table, lanes)  for each 16-bit half, the entry that its lowest nibble names
//   subtract_halves(a, b)         unsigned, and stopping at zero
//   any_negative(lanes)           whether a lane has its top bit set
//   permute_block(p, places)      element i of the 32 bf16 at p becomes the one at places[i]
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "cpu/kernels/mx/direct.hpp"
#include "cpu/mx/pairs.hpp"

namespace tilemul::cpu::mx::kernels {

// One 16-bit value for each element of a block.
struct Halves {
  std::uint16_t values[kBlock];
};

// The codes' values at the largest scale, twice over. Neither zero has a sign.
inline constexpr Halves kLargestWeights = [] {
  constexpr std::uint32_t kFactor = (kLargestPairedScale - 1U) << 23;  // of a doubled value
  Halves table{};
  for (int i = 0; i < kBlock; ++i) {
    const float weight = static_cast<float>(formats::mx::kDoubledValues[i % 16]) *
                         std::bit_cast<float>(kFactor) * excess_of(core::QuantizeA::none);
    table.values[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(weight) >> 16);
  }
  return table;
}();

// One block of kLanes columns.
template <class Isa, Source S>
class BlockPairs {
 public:
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;

  TILEMUL_INLINE void load(const BlockCodes<Isa, S>& codes) {
    const Bits below = kLargestPairedScale - codes.exponents();
    lowering_ = below << 7 | below << 23;
    too_large_ = Bits{};
    if (Isa::any_negative(below)) [[unlikely]]
      too_large_ = needing_repair(codes);
  }

  // Lowering the exponents from the top leaves the zeros alone, which raising them would not.
  TILEMUL_INLINE Vec step(Bits word, int index) const {
    const Bits largest = Isa::look_up_halves(kLargestWeights.values, word >> (index % 4 * 4));
    const Bits weights = Isa::subtract_halves(largest, lowering_);
    return reinterpret_cast<Vec>(index == 0 ? weights | too_large_ : weights);
  }

 private:
  // Zeros are right at any scale but NaN's, and repair is slow.
  TILEMUL_INLINE static Bits needing_repair(const BlockCodes<Isa, S>& codes) {
    const Bits exponents = codes.exponents();
    const Bits magnitudes =
        (codes.word(0) | codes.word(1) | codes.word(2) | codes.word(3)) & 0x77777777U;
    // Otherwise the compiler shares these loads with the steps', and spills to hold them so long.
    asm volatile("" ::: "memory");
    return reinterpret_cast<Bits>(((exponents > kLargestPairedScale) & (magnitudes != 0)) |
                                  (exponents == formats::mx::kNanScale));
  }

  Bits lowering_;
  Bits too_large_;  // all ones, which is a pair of NaNs, or zeros
};

template <class Isa, Source S>
TILEMUL_INLINE void store_as_pairs(const BlockCodes<Isa, S>& codes, std::byte* line) {
  BlockPairs<Isa, S> pairs;
  pairs.load(codes);
  TILEMUL_UNROLL for (int j = 0; j < 4; ++j) {
    const auto word = codes.word(j);
    TILEMUL_UNROLL for (int step = 4 * j; step < 4 * j + 4; ++step) {
      store_as<Isa>(line + step * kLine, pairs.step(word, step));
    }
  }
}

// It leaves all prefetching to the outer kernels: making half of the requests here is slower.
template <class Isa, Source S>
void expand_to_pairs(const Codes& from, std::int64_t panels, std::int64_t blocks, std::byte* to) {
  for (std::int64_t panel = 0; panel < panels; ++panel, to += blocks * kPairedBlockBytes) {
    expand_blocks<Isa, S, kPairedBlockBytes>(from_panel<Isa, S>(from, panel), 1, blocks, to,
                                             [](const auto& codes, std::byte* line)
                                                 TILEMUL_LAMBDA { store_as_pairs(codes, line); });
  }
}

// Which element of a block each place of prepared A takes.
constexpr Halves places_for(formats::mx::Order order) {
  Halves places{};
  for (int i = 0; i < kBlock; ++i) {
    const int nibble = i / 8 * 8 + i % 8 / 2 + i % 2 * 4;
    places.values[i] = order == formats::mx::Order::pairs ? nibble : nibble / 2 + nibble % 2 * 16;
  }
  return places;
}

template <class Isa>
void arrange_pairs(std::byte* values, std::int64_t blocks, formats::mx::Order order) {
  static constexpr Halves kForPairs = places_for(formats::mx::Order::pairs);
  static constexpr Halves kForHalves = places_for(formats::mx::Order::halves);
  const Halves places = order == formats::mx::Order::pairs ? kForPairs : kForHalves;
  for (std::int64_t block = 0; block < blocks; ++block) {
    Isa::permute_block(values + block * sizeof(Halves), places.values);
  }
}

// Walks along K through the weights of a direct kernel's tile, and prefetches as it goes.
template <class Isa, Source S, int Panels>
class CodeStream {
 public:
  TILEMUL_INLINE CodeStream(const Strip& strip, std::int64_t panel)
      : codes_(from_panel<Isa, S>(strip.b, panel)),
        end_(address() + strip.blocks * kPackedBlockBytes),
        next_tile_(panel + Panels < strip.panels ? address() + Panels * codes_.panel_stride
                                                 : strip.ahead),
        ahead_(strip.ahead),
        ahead_step_(Panels * strip.ahead_step) {}

  TILEMUL_INLINE Codes take_block() {
    if constexpr (S == Source::packed) {
      prefetch_panels<Isa, Panels>(codes_, end_, next_tile_);
    } else {
      prefetch_stream<Isa>(ahead_, Panels * kPackedBlockBytes);
      ahead_ += ahead_step_;
    }
    const Codes block = codes_;
    next_block<Isa, S>(codes_);
    return block;
  }

  // Strip::ahead for the next tile.
  TILEMUL_INLINE std::uintptr_t ahead() const { return ahead_; }

 private:
  TILEMUL_INLINE std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(codes_.data);
  }

  Codes codes_;
  std::uintptr_t end_;
  std::uintptr_t next_tile_;
  std::uintptr_t ahead_;
  std::int64_t ahead_step_;
};

template <class Isa, Source S, int Rows, int Vectors>
TILEMUL_INLINE void add_block_of_pairs(typename Isa::Vec (&sums)[Rows][Vectors], const Codes& from,
                                       const std::byte* a, std::int64_t a_stride) {
  using Vec = typename Isa::Vec;
  BlockCodes<Isa, S> codes[Vectors];
  BlockPairs<Isa, S> pairs[Vectors];
  TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
    codes[v].load(from, v);
    pairs[v].load(codes[v]);
  }
  TILEMUL_UNROLL for (int step = 0; step < kPairSteps; ++step) {
    for_each_pair<Rows, Vectors>(
        [&](int r) TILEMUL_LAMBDA { return broadcast_from<Isa>(a + r * a_stride + 4 * step); },
        [&](int v) TILEMUL_LAMBDA { return pairs[v].step(codes[v].word(step / 4), step); },
        [&](int r, int v, Vec x, Vec w) TILEMUL_LAMBDA {
          sums[r][v] = Isa::multiply_pairs(x, w, sums[r][v]);
          Isa::keep_in_register(sums[r][v]);
        });
  }
}

// Only a span's sums are in registers. The running sums are seldom needed.
template <class Isa, Source S, int Rows, int Panels>
TILEMUL_INLINE void pairs_tile(Strip& strip, std::int64_t panel) {
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  CodeStream<Isa, S, Panels> stream(strip, panel);
  const std::int64_t a_stride = strip.a_row_stride;
  const std::byte* span = strip.a;
  for (std::int64_t left = strip.blocks; left > 0;
       left -= kPairSpanBlocks, span += strip.a_chunk_stride) {
    typename Isa::Vec sums[Rows][kVectors] = {};
    const std::byte* last =
        span + (left < kPairSpanBlocks ? left : kPairSpanBlocks) * sizeof(Halves);
    for (const std::byte* a = span; a != last; a += sizeof(Halves)) {
      add_block_of_pairs<Isa, S>(sums, stream.take_block(), a, a_stride);
    }
    float* running = strip.sums + panel * kPanel;
    const std::int64_t stride = strip.sums_stride;
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        float* place = running + r * stride + v * Isa::kLanes;
        store_floats<Isa>(place, sums[r][v] + load_floats<Isa>(place));
      }
    }
  }
  strip.ahead = stream.ahead();
}

template <class Isa, Source S, int Rows, int Panels>
void pairs_strip(Strip& strip) {
  std::int64_t panel = 0;
  for (; panel + Panels <= strip.panels; panel += Panels) {
    pairs_tile<Isa, S, Rows, Panels>(strip, panel);
  }
  for (; panel < strip.panels; ++panel) pairs_tile<Isa, S, Rows, 1>(strip, panel);
}

template <class Isa, int Rows, int Panels>
constexpr Kernel pairs_kernel() {
  constexpr int kInPlace = in_place_panels(Isa::kLanes);
  return {Family::pairs,
          Rows,
          Panels * kPanel,
          {pairs_strip<Isa, Source::packed, Rows, Panels>,
           pairs_strip<Isa, Source::rows, Rows, kInPlace>,
           pairs_strip<Isa, Source::gguf, Rows, kInPlace>}};
}

// `outer` is the set's largest outer tile for pairs.
template <class Isa, std::size_t... I>
constexpr auto list_pair_kernels(TileSize outer, std::index_sequence<I...> /*direct*/) {
  return std::array{pairs_kernel<Isa, I + 1, Isa::kMxPairPanels[I]>()...,
                    Kernel{Family::paired, outer.rows, outer.panels * int{kPanel}, {}}};
}

template <class Isa>
constexpr PairRoutines describe_pairs(std::span<const Kernel> kernels) {
  return {.kernels = kernels,
          .expand = {expand_to_pairs<Isa, Source::packed>, expand_to_pairs<Isa, Source::rows>,
                     expand_to_pairs<Isa, Source::gguf>},
          .arrange = arrange_pairs<Isa>};
}

}  // namespace tilemul::cpu::mx::kernels
