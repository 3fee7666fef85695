// MXFP4 by a bf16 A, on a CPU that multiplies pairs of bf16.
//
// A weight times its scale and its excess is an exact and normal bf16 for scales from 0 to
// kLargestPairedScale. That leaves a plain product of pairs, which the set's outer kernels compute
// from panels in cache. A block with a larger scale gets a NaN instead, for the frame to repair,
// unless it is all zeros. The excess also lifts what the instructions would flush, so only a
// subnormal A is lost. Every kernel sums a span from zero, pair by pair, and adds it to the running
// sum.
//
// An instruction set provides:
//
//   kBf16DirectPanels             entry i is the width of the direct tile with i + 1 rows
//   multiply_pairs(a, b, sum)     as for floats; both are for direct kernels only
//   look_up_halves(table, lanes)  for each 16-bit half, the entry that its lowest nibble names
//   subtract_halves(a, b)         unsigned, and stopping at zero
//   any_negative(lanes)           whether a lane has its top bit set
//   permute_block(p, places)      element i of the 32 bf16 at p becomes the one at places[i]
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "cpu/decoders/mxfp4/decoder.hpp"
#include "cpu/kernels/quantized/direct.hpp"
#include "cpu/kernels/quantized/table.hpp"

namespace tilemul::cpu::quantized::kernels {

inline constexpr int kLargestPairedScale = 226;  // 6 * 2^(226 - 127) * 2^26 is just under 2^128

// A block is 16 steps. Step 4 * j + i pairs nibbles i and i + 4 of word j, since one shift brings
// those to the bottom of the word's halves. A is prepared in that order.
inline constexpr int kPairSteps = kBf16SliceLines;

// One 16-bit value for each element of a block.
struct Halves {
  std::uint16_t values[kSlice];
};

// The codes' values at the largest scale, twice over. Neither zero has a sign.
inline constexpr Halves kLargestWeights = [] {
  constexpr std::uint32_t kFactor = (kLargestPairedScale - 1U) << 23;  // of a doubled value
  Halves table{};
  for (int i = 0; i < kSlice; ++i) {
    const float weight = static_cast<float>(formats::mx::kDoubledValues[i % 16]) *
                         std::bit_cast<float>(kFactor) * Decoder<Mxfp4>::kExcess * kOfTopByte;
    table.values[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(weight) >> 16);
  }
  return table;
}();

// One block of kLanes columns.
template <class Isa>
class BlockPairs {
 public:
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;

  TILEMUL_INLINE void load(const auto& block) {
    const Bits exponents = block.loose(0);
    const Bits below = kLargestPairedScale - exponents;
    lowering_ = below << 7 | below << 23;
    too_large_ = Bits{};
    if (Isa::any_negative(below)) [[unlikely]]
      too_large_ = needing_repair(block, exponents);
  }

  TILEMUL_INLINE static Bits word(const auto& block, int index) {
    return block.word(formats::mxfp4::kCodes.offset + 4 * index);
  }

  // Lowering the exponents from the top leaves the zeros alone, which raising them would not.
  TILEMUL_INLINE Vec step(Bits codes, int index) const {
    const Bits largest = Isa::look_up_halves(kLargestWeights.values, codes >> (index % 4 * 4));
    const Bits weights = Isa::subtract_halves(largest, lowering_);
    return reinterpret_cast<Vec>(index == 0 ? weights | too_large_ : weights);
  }

 private:
  // Zeros are right at any scale but NaN's, and repair is slow.
  TILEMUL_INLINE static Bits needing_repair(const auto& block, Bits exponents) {
    const Bits magnitudes =
        (word(block, 0) | word(block, 1) | word(block, 2) | word(block, 3)) & 0x77777777U;
    // Otherwise the compiler shares these loads with the steps', and spills to hold them so long.
    asm volatile("" ::: "memory");
    return reinterpret_cast<Bits>(((exponents > kLargestPairedScale) & (magnitudes != 0)) |
                                  (exponents == formats::mx::kNanScale));
  }

  Bits lowering_;
  Bits too_large_;  // all ones, which is a pair of NaNs, or zeros
};

template <class Isa>
struct ToPairs {
  static constexpr std::int64_t kSliceLines = kBf16SliceLines;

  TILEMUL_INLINE static void store(const auto& block, int /*slice*/, std::byte* line) {
    BlockPairs<Isa> pairs;
    pairs.load(block);
    TILEMUL_UNROLL for (int j = 0; j < 4; ++j) {
      const auto word = BlockPairs<Isa>::word(block, j);
      TILEMUL_UNROLL for (int step = 4 * j; step < 4 * j + 4; ++step) {
        store_as<Isa>(line + step * kLine, pairs.step(word, step));
      }
    }
  }
};

// It leaves all prefetching to the outer kernels: making half of the requests here is slower.
template <class Isa, Source S>
void decode_to_pairs(const Codes& from, std::int64_t panels, std::int64_t slices, std::byte* to) {
  for (std::int64_t panel = 0; panel < panels; ++panel, to += slices * kBf16SliceLines * kLine) {
    decode_slices<Isa, Mxfp4, S, ToPairs<Isa>>(from_panel<Isa>(from, panel), 1, slices, to);
  }
}

// Which element of a block each place of prepared A takes.
constexpr Halves places_for(formats::mx::Order order) {
  Halves places{};
  for (int i = 0; i < kSlice; ++i) {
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
class BlockStream {
 public:
  TILEMUL_INLINE BlockStream(const Strip& strip, std::int64_t panel)
      : next_(from_panel<Isa>(strip.b, panel)), ahead_(strip, panel * kPanel, 0) {}

  TILEMUL_INLINE Codes take_block() {
    ahead_.advance();
    const Codes block = next_;
    Mxfp4Block<Isa, S>::advance(next_);
    return block;
  }

 private:
  Codes next_;
  StreamsAhead<Isa, Mxfp4, S, Panels * kPerPanel<Isa>> ahead_;
};

template <class Isa, Source S, int Rows, int Vectors>
TILEMUL_INLINE void add_block_of_pairs(typename Isa::Vec (&sums)[Rows][Vectors], const Codes& from,
                                       const std::byte* a, std::int64_t a_stride) {
  using Vec = typename Isa::Vec;
  const auto blocks = blocks_of<Isa, Mxfp4, S, Vectors>(from, 0);
  BlockPairs<Isa> pairs[Vectors];
  TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) pairs[v].load(blocks[v]);
  TILEMUL_UNROLL for (int step = 0; step < kPairSteps; ++step) {
    for_each_pair<Rows, Vectors>(
        [&](int r) TILEMUL_LAMBDA { return broadcast_from<Isa>(a + r * a_stride + 4 * step); },
        [&](int v) TILEMUL_LAMBDA {
          return pairs[v].step(BlockPairs<Isa>::word(blocks[v], step / 4), step);
        },
        [&](int r, int v, Vec x, Vec w) TILEMUL_LAMBDA {
          sums[r][v] = Isa::multiply_pairs(x, w, sums[r][v]);
          Isa::keep_in_register(sums[r][v]);
        });
  }
}

// Only a span's sums are in registers. The running sums are seldom needed.
template <class Isa, Source S, int Rows, int Panels>
TILEMUL_INLINE void pairs_tile(const Strip& strip, std::int64_t panel) {
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  BlockStream<Isa, S, Panels> stream(strip, panel);
  const std::int64_t a_stride = strip.a_row_stride;
  const std::byte* span = strip.a;
  for (std::int64_t left = strip.slices; left > 0;
       left -= kBf16SpanSlices, span += strip.a_chunk_stride) {
    typename Isa::Vec sums[Rows][kVectors] = {};
    const std::byte* last =
        span + (left < kBf16SpanSlices ? left : kBf16SpanSlices) * sizeof(Halves);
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
}

template <class Isa, Source S, int Rows, int Panels>
void pairs_strip(Strip& strip) {
  std::int64_t panel = 0;
  for (; panel + Panels <= strip.panels; panel += Panels)
    pairs_tile<Isa, S, Rows, Panels>(strip, panel);
  for (; panel < strip.panels; ++panel) pairs_tile<Isa, S, Rows, 1>(strip, panel);
}

template <class Isa, int Rows, int Panels>
constexpr auto pairs_strips() {
  return by_source<Mxfp4>([](auto source) {
    return &pairs_strip < Isa, source(), Rows, source() == Source::packed ? Panels : 2 > ;
  });
}

template <class Isa>
inline constexpr auto kPairDecoders = by_source<Mxfp4>([](auto source) -> Decode {
  return decode_to_pairs<Isa, source()>;
});

template <class Isa>
inline constexpr auto kPairKernels = joined(list_of<std::size(Isa::kBf16DirectPanels)>([](auto i) {
                                              constexpr int kPanels = Isa::kBf16DirectPanels[i()];
                                              return Kernel{Family::bf16_direct, i() + 1,
                                                            kPanels * kPanel,
                                                            pairs_strips<Isa, i() + 1, kPanels>()};
                                            }),
                                            std::array{outer_kernels_as<Isa>(Family::bf16_panel)});

}  // namespace tilemul::cpu::quantized::kernels
