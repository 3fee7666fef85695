// Kernels for a few rows. They decode the weights in registers, so each is read once and never
// written.
//
// Memory serves several streams faster than one, and each packed panel is a stream. So the strip's
// tiles take turns, a chunk at a time.
#pragma once

#include "cpu/kernels/quantized/int8.hpp"

namespace tilemul::cpu::quantized::kernels {

// Asks for the weights that a tile will read a little later.
template <class Isa, class Definition, int Vectors>
class StreamsAhead {
 public:
  // The tile starts at this column of the strip, and at this slice, which starts a chunk.
  TILEMUL_INLINE StreamsAhead(const Strip& strip, std::int64_t column, std::int64_t slice)
      : panel_(reinterpret_cast<std::uintptr_t>(strip.b.data) +
               column / kPanel * strip.b.panel_stride),
        panel_stride_(strip.b.panel_stride),
        jump_after_(strip.jump_after),
        jump_(strip.jump),
        // Tiles that share a panel each ask for their own part of its chunk.
        next_((slice + kSlicesAhead) * kPanel * kChunkBytes / kChunkSlices +
              column % kPanel * kChunkBytes) {}

  // Called once for each slice.
  TILEMUL_INLINE void advance() {
    const bool jumps = next_ >= jump_after_;
    if (jumps || !kOnlyStarts) {
      TILEMUL_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        prefetch_stream<Isa>(panel_ + panel * panel_stride_ + next_ + (jumps ? jump_ : 0), kShare);
      }
    }
    next_ += kShare;
  }

 private:
  static constexpr int kColumns = Vectors * Isa::kLanes;
  static constexpr int kPanels = (kColumns + kPanel - 1) / kPanel;
  static constexpr std::int64_t kChunkBytes = Definition::kFormat.bytes_of(kChunk);  // of a column
  static constexpr std::int64_t kShare = kColumns / kPanels * kChunkBytes / kChunkSlices;
  // The hardware follows four streams that are read side by side, once they have started.
  static constexpr bool kOnlyStarts = kPanels >= 4 && !Isa::kStreamsThroughL2;
  static constexpr int kSlicesAhead = Isa::kStreamsThroughL2 ? 12 : kOnlyStarts ? 3 : 8;

  std::uintptr_t panel_;
  std::int64_t panel_stride_;
  std::int64_t jump_after_;
  std::uintptr_t jump_;
  std::int64_t next_;
};

// `Arithmetic` has kSliceBytes of A, and add(sums, a, a_stride, blocks, slice), where blocks(v) is
// the block of vector v.
template <class Isa, class Definition, class Arithmetic, int Rows, int Vectors>
TILEMUL_INLINE void direct_tile(const Strip& strip, std::uint64_t column, std::int64_t first) {
  using Block = PackedBlock<Isa, Definition>;
  TileSums<Isa, Rows, Vectors> sums(strip, 0, column);
  StreamsAhead<Isa, Definition, Vectors> ahead(strip, column, first);
  const std::int64_t within = Vectors < kPerPanel<Isa> ? column % kPanel : 0;
  Packed b = strip.b;
  b.data += column / kPanel * b.panel_stride + first / Block::kSlices * Block::kBytes;
  const auto blocks = [&](int v) TILEMUL_LAMBDA {
    const int offset = v * Isa::kLanes;
    return Block({b.data + offset / kPanel * b.panel_stride, 0}, within + offset % kPanel);
  };
  const std::byte* a = strip.a + first / kChunkSlices * strip.a_chunk_stride;
  const std::int64_t left = strip.slices - first;
  const std::byte* end = a + (left < kChunkSlices ? left : kChunkSlices) * Arithmetic::kSliceBytes;
  do {
    TILEMUL_UNROLL for (int slice = 0; slice < Block::kSlices; ++slice) {
      ahead.advance();
      Arithmetic::add(sums.values, a, strip.a_row_stride, blocks, slice);
      a += Arithmetic::kSliceBytes;
      if constexpr (Rows * Vectors > Isa::kHeldSums && Vectors > 1) sums.keep_in_memory();
    }
    b.data += Block::kBytes;
  } while (Block::kSlices < kChunkSlices && a != end);
  sums.store();
}

template <class Isa, class Definition, class Arithmetic, int Rows, int Vectors>
void direct_strip(Strip& given) {
  constexpr int kColumns = Vectors * Isa::kLanes;
  const Strip strip = given;  // the stores cannot alias this
  const std::int64_t columns = strip.panels * kPanel;
  for (std::int64_t first = 0; first < strip.slices; first += kChunkSlices) {
    std::int64_t column = 0;
    for (; column + kColumns <= columns; column += kColumns) {
      direct_tile<Isa, Definition, Arithmetic, Rows, Vectors>(strip, column, first);
    }
    if constexpr (kColumns > kPanel) {
      for (; column < columns; column += kPanel) {
        direct_tile<Isa, Definition, Arithmetic, Rows, kPerPanel<Isa>>(strip, column, first);
      }
    }
  }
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

    TILEMUL_INLINE auto bytes(int v, int step) const {
      return blocks(v).template weights<kBias>(slice * kSlice + 4 * step);
    }
    TILEMUL_INLINE Bits start(int v, int group, const std::byte* in_a) const {
      const Bits own =
          kForm.bias_of_weights == 0 ? Bits{} + Sums::kBase : broadcast_as<Isa, Bits>(in_a);
      if constexpr (kKind.counts_in_scales) return Sums::start(own, scales(v, group).scale);
      return own;
    }
    TILEMUL_INLINE auto scales(int v, int group) const {
      return Sums::scales_from(Factors::scale(blocks(v), slice * kKind.groups() + group));
    }
    TILEMUL_INLINE auto offset(int v, int group) const {
      return Factors::offset(blocks(v), slice * kKind.groups() + group);
    }

    const Blocks& blocks;
    int slice;
  };
};

// How many streams a strip of narrow tiles should read.
inline constexpr int kStreams = 4;

template <class Isa, class Definition, int Rows>
constexpr Kernel int8_direct_kernel() {
  constexpr bool kWide = Decoder<Definition>::kTakesWideTiles;
  constexpr int kPanels = kWide ? Isa::kInt8DirectPanels[Rows - 1] : kStreams;
  // A block of 256 is unrolled whole, so more vectors would only make more code.
  constexpr int kNarrow = Definition::kFormat.block == kSlice && Isa::kLanes < kPanel ? 2 : 1;
  constexpr int kVectors = MultipliesByLane<Isa> ? 2 : kWide ? kPanels * kPerPanel<Isa> : kNarrow;
  return {Family::int8_direct, Rows, kPanels * kPanel,
          direct_strip<Isa, Definition, Int8Direct<Isa, Definition>, Rows, kVectors>};
}

}  // namespace tilemul::cpu::quantized::kernels
