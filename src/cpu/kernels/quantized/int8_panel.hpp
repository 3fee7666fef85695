// For many rows of a rounded A, a chunk of a few panels is decoded to signed bytes once, and stays
// in L1 while the rows pass.
//
// Here the bias goes to A, since only the signed side of a multiply can come straight from memory.
#pragma once

#include "cpu/kernels/quantized/int8.hpp"

namespace tilemul::cpu::quantized::kernels {

inline constexpr int kBiasOfA = 128;

// A slice of a panel is a line for each step, and then a few for each group.
template <class Isa, Kind K>
struct Int8Panel {
  using Sums = Int8Sums<Isa, K>;
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  static constexpr bool kIsUnsigned = false;
  static constexpr bool kIsUnrolled = false;
  static constexpr bool kHasStarts = !Sums::kIsSigned;
  static constexpr bool kHasCounters = kHasStarts && Sums::kBase != 0;
  static constexpr int kGroupLines = 1 + kHasStarts + kHasCounters + K.has_offsets;
  static constexpr int kLines = kSteps + K.groups() * kGroupLines;
  static_assert(kLines <= kByteSliceLines);
  static constexpr std::int64_t kSliceBytes = kLines * kLine;
  static constexpr Int8Form kForm{.groups = K.groups(),
                                  .has_sums = K.has_offsets,
                                  .has_signs = kFormOf<Isa, K>.has_signs,
                                  .is_unsigned = kHasStarts};

  static constexpr int scale_line(int group) { return kSteps + group * kGroupLines; }
  static constexpr int start_line(int group) { return scale_line(group) + 1; }
  static constexpr int counter_line(int group) { return scale_line(group) + 2; }
  static constexpr int offset_line(int group) { return scale_line(group + 1) - 1; }

  TILEMUL_INLINE auto bytes(int v, int step) const { return line<typename Isa::Bytes>(v, step); }
  TILEMUL_INLINE Bits start(int v, int group, const std::byte* /*in_a*/) const {
    if constexpr (kHasStarts) return line<Bits>(v, start_line(group));
    return Sums::start(Bits{} + Sums::kBase, line<Vec>(v, scale_line(group)));
  }
  TILEMUL_INLINE typename Sums::Scales scales(int v, int group) const {
    return {line<Vec>(v, scale_line(group)),
            kHasCounters ? line<Vec>(v, counter_line(group)) : Vec{}};
  }
  TILEMUL_INLINE Vec offset(int v, int group) const { return line<Vec>(v, offset_line(group)); }

  template <class Vector>
  TILEMUL_INLINE Vector line(int v, int index) const {
    return load_as<Isa, Vector>(slice + v / kPerPanel<Isa> * kChunkSlices * kSliceBytes +
                                v % kPerPanel<Isa> * sizeof(Vec) + index * kLine);
  }

  const std::byte* slice;
};

// Stores a group's bytes, and returns what cancels the bias of A.
//
// As many weights as fit are added up as bytes, to save multiplies. Their sum may be -128, which
// has no negative, so it is complemented instead, and the start has the missing ones from the
// outset.
template <class Isa, class Definition>
TILEMUL_INLINE typename Isa::Bits store_group(const auto& block, int slice, int group,
                                              std::byte* line) {
  using Bytes = typename Isa::Bytes;
  using Factors = Int8Factors<Isa, Definition>;
  static constexpr formats::Format kFormat = Definition::kFormat;
  constexpr int kGroupSteps = kFormat.group / 4;
  constexpr auto kFits = [](int steps) {
    return steps * (kFormat.least - Factors::kCentre) >= -128 &&
           steps * (kFormat.most - Factors::kCentre) <= 127;
  };
  constexpr int kRun = kFits(kGroupSteps) ? kGroupSteps : kFits(4) ? 4 : 1;
  constexpr std::uint32_t kOfOnes = Isa::kSumsAreInt32 ? 4 * kBiasOfA : 2 * kBiasOfA * 0x10001;

  auto start =
      typename Isa::Bits{} + (Int8Sums<Isa, Factors::kKind>::kBase + kGroupSteps / kRun * kOfOnes);
  Bytes sum{};
  TILEMUL_UNROLL for (int turn = 0; turn < kGroupSteps; ++turn) {
    const int step = group * kGroupSteps + step_in_turn(turn, kGroupSteps);
    const Bytes weights = block.template weights<-Factors::kCentre>(slice * kSlice + 4 * step);
    store_as<Isa>(line + step * kLine, weights);
    if constexpr (Int8Panel<Isa, Factors::kKind>::kHasStarts) {
      sum = turn % kRun == 0 ? weights : sum + weights;
      if (turn % kRun == kRun - 1)
        start = Isa::multiply_bytes(start, add_to_bytes<Isa>(Bytes{}, kBiasOfA), ~sum);
    }
  }
  return start;
}

template <class Isa, class Definition>
struct ToInt8Panel {
  using Factors = Int8Factors<Isa, Definition>;
  static constexpr Kind kKind = Factors::kKind;
  using Panel = Int8Panel<Isa, kKind>;
  static constexpr std::int64_t kSliceLines = Panel::kLines;

  TILEMUL_INLINE static void store(const auto& block, int slice, std::byte* line) {
    TILEMUL_UNROLL for (int group = 0; group < kSlice / kKind.group; ++group) {
      const int in_block = slice * kKind.groups() + group;
      const auto start = store_group<Isa, Definition>(block, slice, group, line);
      const auto scales = Panel::Sums::scales_from(Factors::scale(block, in_block));
      store_as<Isa>(line + Panel::scale_line(group) * kLine, scales.scale);
      if constexpr (Panel::kHasStarts) {
        store_as<Isa>(line + Panel::start_line(group) * kLine,
                      Panel::Sums::start(start, scales.scale));
      }
      if constexpr (Panel::kHasCounters) {
        store_as<Isa>(line + Panel::counter_line(group) * kLine, scales.of_counter);
      }
      if constexpr (kKind.has_offsets) {
        store_as<Isa>(line + Panel::offset_line(group) * kLine, Factors::offset(block, in_block));
      }
    }
  }
};

// Calls between_slices() before each slice.
template <class Isa, Kind K, int Rows, int Vectors, class Between>
TILEMUL_INLINE void int8_panel_tile(const Strip& strip, std::int64_t row, std::uint64_t column,
                                    const Between& between_slices) {
  using Panel = Int8Panel<Isa, K>;
  TileSums<Isa, Rows, Vectors> sums(strip, row, column);
  Panel panel{strip.b.data + column / kPanel * kChunkSlices * Panel::kSliceBytes +
              column % kPanel * 4};
  const std::byte* a = strip.a + row * strip.a_row_stride;
  for (const std::byte* end = a + strip.slices * Panel::kForm.bytes(); a != end;
       a += Panel::kForm.bytes(), panel.slice += Panel::kSliceBytes) {
    between_slices();
    Int8Slice<Isa, K, Rows, Vectors, Panel>(a, strip.a_row_stride, panel).add_to(sums.values);
  }
  sums.store();
}

// The rows that are left over go one at a time.
template <class Isa, Kind K, int Rows, int Panels>
TILEMUL_INLINE void int8_panel_rows(const Strip& strip, std::int64_t panel) {
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  const std::int64_t tiles = strip.rows / Rows + strip.rows % Rows;
  SpreadRequests<Isa, Panels, (Rows > 1 ? 2 : 1) * (K.is_wide ? 2 : 1)> requests(
      strip.ahead, panel, tiles * strip.slices);
  const auto prefetch = [&]() TILEMUL_LAMBDA { requests.make(); };
  std::int64_t row = 0;
  for (; row + Rows <= strip.rows; row += Rows)
    int8_panel_tile<Isa, K, Rows, kVectors>(strip, row, panel * kPanel, prefetch);
  if constexpr (Rows > 1) {
    for (; row < strip.rows; ++row)
      int8_panel_tile<Isa, K, 1, kVectors>(strip, row, panel * kPanel, prefetch);
  }
}

// The panels that are left over take the widest tile that they fill.
template <class Isa, Kind K, int Rows, int Panels>
void int8_panel_strip(Strip& given) {
  const Strip strip = given;  // the stores cannot alias this
  const std::int64_t rest = strip.panels % Panels;
  for (std::int64_t panel = rest; panel < strip.panels; panel += Panels) {
    int8_panel_rows<Isa, K, Rows, Panels>(strip, panel);
  }
  if constexpr (Panels > 1) {
    if (rest == 0) return;
    Strip narrow = strip;
    narrow.panels = rest;
    int8_panel_strip<Isa, K, Rows, Panels - 1>(narrow);
  }
}

}  // namespace tilemul::cpu::quantized::kernels
