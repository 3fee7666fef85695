// Kernels for a few rows. They decode the weights in registers, so each is read once and never
// written.
//
// Memory serves several streams faster than one, and each packed panel is a stream. So tiles that
// are too narrow for that take turns, a chunk at a time.
#pragma once

#include "cpu/kernels/quantized/int8.hpp"

namespace tilemul::cpu::quantized::kernels {

// Asks for the weights that a tile will read a little later.
template <class Isa, class Definition, Source S, int Vectors>
class StreamsAhead {
 public:
  // The tile starts at this column of the strip, and at this slice, which starts a chunk.
  TILEMUL_INLINE StreamsAhead(const Strip& strip, std::uint64_t column, std::int64_t slice)
      : run_(strip.ahead.address + column / kPanel * strip.ahead.panel_stride),
        panel_stride_(strip.ahead.panel_stride),
        end_(strip.ahead.bytes),
        jump_(strip.jump),
        stops_at_l2_(strip.stops_at_l2),
        // Tiles that share a panel each ask for their own part of its chunk.
        next_((slice + slices_ahead(stops_at_l2_)) * kPanel * kChunkBytes / kChunkSlices +
              column % kPanel * kChunkBytes) {}

  // Called once for each slice.
  TILEMUL_INLINE void advance() {
    const bool jumps = S == Source::packed && next_ >= end_;
    if (jumps || !kOnlyStarts) {
      prefetch_streams<Isa, kPanels>(run_ + next_ + (jumps ? jump_ : 0), panel_stride_, kShare,
                                     stops_at_l2_);
    }
    next_ += kShare;
  }

 private:
  static constexpr int kColumns = Vectors * Isa::kLanes;
  static constexpr int kPanels = (kColumns + kPanel - 1) / kPanel;
  static constexpr std::int64_t kChunkBytes = Definition::kFormat.bytes_of(kChunk);  // of a column
  static constexpr std::int64_t kShare = kColumns / kPanels * kChunkBytes / kChunkSlices;
  // The hardware follows four streams that are read side by side, once they have started.
  static constexpr bool kOnlyStarts = kPanels >= 4 && !Isa::kHasTimeForRequests;

  TILEMUL_INLINE static int slices_ahead(bool stops_at_l2) {
    if (S != Source::packed) return 0;  // those runs are the next group's
    if (Isa::kHasTimeForRequests) return stops_at_l2 ? 12 : kPanels >= 4 ? 8 : 16;
    return kOnlyStarts ? 3 : kColumns >= kPanel ? 6 : 8;
  }

  std::uintptr_t run_;
  std::int64_t panel_stride_;
  std::int64_t end_;
  std::uintptr_t jump_;
  bool stops_at_l2_;
  std::int64_t next_;
};

// The blocks of a tile whose first column is `column` of the first panel.
template <class Isa, class Definition, Source S, int Vectors>
TILEMUL_INLINE auto blocks_of(const Codes& codes, std::int64_t column) {
  return [&]<int... V>(std::integer_sequence<int, V...> /*vectors*/) TILEMUL_LAMBDA {
    return std::array{Block<Isa, Definition, S>(codes, V / kPerPanel<Isa>,
                                                column + V % kPerPanel<Isa> * Isa::kLanes)...};
  }
  (std::make_integer_sequence<int, Vectors>{});
}

// It takes the slices from `first` to `end`. `Arithmetic` has kSliceBytes of A, and
// add(sums, a, a_stride, blocks, slice).
template <class Isa, class Definition, Source S, class Arithmetic, int Rows, int Vectors>
TILEMUL_INLINE void direct_tile(const Strip& strip, std::uint64_t column, std::int64_t first,
                                std::int64_t end) {
  using Own = Block<Isa, Definition, S>;
  TileSums<Isa, Rows, Vectors> sums(strip, 0, column);
  StreamsAhead<Isa, Definition, S, Vectors> ahead(strip, column, first);
  Codes b = from_panel<Isa>(strip.b, column / kPanel);
  Own::advance(b, first / Own::kSlices);
  const std::byte* chunk = strip.a + first / kChunkSlices * strip.a_chunk_stride;
  for (std::int64_t left = end - first; left > 0;
       left -= kChunkSlices, chunk += strip.a_chunk_stride) {
    const std::byte* a = chunk;
    const std::byte* last =
        a + (left < kChunkSlices ? left : kChunkSlices) * Arithmetic::kSliceBytes;
    do {
      const auto blocks =
          blocks_of<Isa, Definition, S, Vectors>(b, Vectors < kPerPanel<Isa> ? column % kPanel : 0);
      TILEMUL_UNROLL for (int slice = 0; slice < Own::kSlices; ++slice) {
        ahead.advance();
        Arithmetic::add(sums.values, a, strip.a_row_stride, blocks, slice);
        a += Arithmetic::kSliceBytes;
        if constexpr (Rows * Vectors > Isa::kHeldSums) sums.keep_in_memory();
      }
      Own::advance(b);
    } while (Own::kSlices < kChunkSlices && a != last);
  }
  sums.store();
}

template <class Isa, class Definition, Source S, class Arithmetic, int Rows, int Vectors>
[[gnu::noinline]] void direct_strip(Strip& given) {
  constexpr int kColumns = Vectors * Isa::kLanes;
  const Strip strip = given;  // the stores cannot alias this
  const std::int64_t columns = strip.panels * kPanel;
  constexpr bool kTakesTurns = kColumns < 2 * kPanel;
  const std::int64_t turn = kTakesTurns ? kChunkSlices : strip.slices;
  for (std::int64_t first = 0; first < strip.slices; first += turn) {
    const std::int64_t end = first + turn < strip.slices ? first + turn : strip.slices;
    std::int64_t column = 0;
    for (; column + kColumns <= columns; column += kColumns) {
      direct_tile<Isa, Definition, S, Arithmetic, Rows, Vectors>(strip, column, first, end);
    }
    if constexpr (kColumns > kPanel) {
      for (; column < columns; column += kPanel) {
        direct_tile<Isa, Definition, S, Arithmetic, Rows, kPerPanel<Isa>>(strip, column, first,
                                                                          end);
      }
    }
  }
}

template <class Isa, class Definition>
[[gnu::noinline]] void pack_and_run(const Strip& strip, void (*on_packed)(Strip&)) {
  constexpr std::int64_t kBlockBytes = kPanel * Definition::kFormat.block_bytes;
  PackedOnTheWay<Isa, Definition> way;
  Strip part = strip;
  part.panels = 1;
  part.slices = kChunkSlices;
  part.jump = 0;
  for (std::int64_t block = 0; block < strip.slices / kChunkSlices;
       ++block, part.a += strip.a_chunk_stride) {
    for (std::int64_t panel = 0; panel < strip.panels; ++panel) {
      part.b = way.pack(strip.b, panel, block);
      part.sums = strip.sums + panel * kPanel;
      part.ahead.address =
          strip.ahead.address + panel * strip.ahead.panel_stride + (block - 1) * kBlockBytes;
      on_packed(part);
    }
  }
}

// In place, each column is a stream, and they often share a set of the cache. So a tile there has
// at most two vectors, whose chains of sums overlap.
template <class Isa, class Definition, class Arithmetic, int Rows, int Vectors>
constexpr auto direct_strips() {
  return by_source<Definition>([](auto source) -> void (*)(Strip&) {
    constexpr bool kInPlace = source() != Source::packed;
    // One row has no time to spare for packing, except on the portable set, which has one tile.
    constexpr bool kHasTime = Rows > 1 || std::size(Isa::kF32DirectPanels) == 1;
    if constexpr (kInPlace && PackedOnTheWay<Isa, Definition>::kIsLarge && kHasTime) {
      return [](Strip& strip) {
        pack_and_run<Isa, Definition>(
            strip, direct_strip<Isa, Definition, Source::packed, Arithmetic, Rows, Vectors>);
      };
    } else {
      return direct_strip<Isa, Definition, source(), Arithmetic, Rows,
                          (kInPlace && Vectors > 2 ? 2 : Vectors)>;
    }
  });
}

// Here the bias goes to the weights, where it is free: most formats store them with it.
template <class Isa, class Definition>
class Int8Direct {
  using Factors = Int8Factors<Isa, Definition>;
  static constexpr Kind kKind = Factors::kKind;
  using Sums = Int8Sums<Isa, kKind>;
  using Bits = typename Isa::Bits;
  static constexpr int kBias = Sums::kIsSigned ? -Factors::kCentre : -Definition::kFormat.least;

 public:
  static constexpr Int8Form kForm{.groups = kKind.groups(),
                                  .has_sums = kKind.has_offsets,
                                  .has_signs = kFormOf<Isa, kKind>.has_signs,
                                  .bias_of_weights = kBias + Factors::kCentre,
                                  .base_of_starts = Sums::kBase};
  static constexpr std::int64_t kSliceBytes = kForm.bytes();

  template <int Rows, int Vectors, class Blocks>
  TILEMUL_INLINE static void add(typename Isa::Vec (&sums)[Rows][Vectors], const std::byte* a,
                                 std::int64_t a_stride, const Blocks& blocks, int slice) {
    const Weights<Blocks> weights{blocks, slice};
    Int8Slice<Isa, kKind, Rows, Vectors, Weights<Blocks>>(a, a_stride, weights).add_to(sums);
  }

 private:
  template <class Blocks>
  struct Weights {
    static constexpr bool kIsUnsigned = true;
    static constexpr bool kIsUnrolled = Definition::kFormat.block > kSlice;

    TILEMUL_INLINE auto bytes(int v, int step) const {
      return blocks[v].template weights<kBias>(slice * kSlice + 4 * step);
    }
    TILEMUL_INLINE Bits start(int v, int group, const std::byte* in_a) const {
      const Bits own =
          kForm.bias_of_weights == 0 ? Bits{} + Sums::kBase : broadcast_as<Isa, Bits>(in_a);
      if constexpr (kKind.counts_in_scales) return Sums::start(own, scales(v, group).scale);
      return own;
    }
    TILEMUL_INLINE auto scales(int v, int group) const {
      return Sums::scales_from(Factors::scale(blocks[v], slice * kKind.groups() + group));
    }
    TILEMUL_INLINE auto offset(int v, int group) const {
      return Factors::offset(blocks[v], slice * kKind.groups() + group);
    }

    const Blocks& blocks;
    int slice;
  };
};

template <class Isa, class Definition, int Rows>
constexpr Kernel int8_direct_kernel() {
  // A block of 256 is unrolled whole, so more than one vector would only make more code.
  constexpr bool kIsLarge = Definition::kFormat.block == kChunk;
  // The signs of A take a register for each row.
  constexpr bool kIsCrowded =
      Rows > 1 && Isa::kLanes < kPanel && kind_of<Isa, Definition>().is_wide;
  constexpr int kTilePanels = kIsCrowded ? 1 : Isa::kInt8DirectPanels[Rows - 1];
  constexpr int kVectors = MultipliesByLane<Isa> ? 2 : kIsLarge ? 1 : kTilePanels * kPerPanel<Isa>;
  // Requests for L1 get in each other's way if there are more than two streams of them.
  constexpr int kPanels = kIsLarge || kTilePanels < 2 ? 2 : kTilePanels;
  return {Family::int8_direct, Rows, kPanels * kPanel,
          direct_strips<Isa, Definition, Int8Direct<Isa, Definition>, Rows, kVectors>()};
}

}  // namespace tilemul::cpu::quantized::kernels
