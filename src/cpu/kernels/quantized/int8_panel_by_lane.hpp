// The int8_panel family for instruction sets that multiply by lane. A tile is half a panel wide,
// and the kernel's rows pass all its panels before the next rows start.
#pragma once

#include "cpu/kernels/quantized/int8_panel.hpp"

namespace tilemul::cpu::quantized::kernels {

inline constexpr std::int64_t kHalfPanel = kPanel / 2;

// Rows of A, read where they lie.
template <class Isa, Kind K, int Rows>
class LaneRows {
 public:
  static constexpr int kRows = Rows;

  TILEMUL_INLINE LaneRows(const Strip& /*strip*/, std::int64_t row, std::int64_t /*rows*/)
      : row_(row) {}

  TILEMUL_INLINE void multiply(const Strip& strip, std::int64_t column) const {
    int8_panel_tile<Isa, K, Rows, 2>(strip, row_, column, []() TILEMUL_LAMBDA {});
  }

 private:
  std::int64_t row_;
};

// For multiplies of matrices, whose vector of sums is two rows by two columns, the lines of a panel
// come in twos. The first has the first two columns of every four, and the second the other two:
// two steps of their weights, or their scales or offsets twice over.
template <Kind K>
struct SquaresPanel {
  static constexpr int kGroupLines = K.has_offsets ? 4 : 2;
  static constexpr int kLines = kSteps + K.groups() * kGroupLines;
  static_assert(kLines <= kByteSliceLines);

  static constexpr int scale_line(int group) { return kSteps + group * kGroupLines; }
  static constexpr int offset_line(int group) { return scale_line(group) + 2; }
};

template <class Isa, class Definition>
struct ToSquaresPanel {
  using Factors = Int8Factors<Isa, Definition>;
  static constexpr Kind kKind = Factors::kKind;
  using Panel = SquaresPanel<kKind>;
  static constexpr std::int64_t kSliceLines = Panel::kLines;

  TILEMUL_INLINE static void store(const auto& block, int slice, std::byte* line) {
    const auto store_two = [&](int index, auto first, auto second) TILEMUL_LAMBDA {
      store_as<Isa>(line + index * kLine, first);
      store_as<Isa>(line + (index + 1) * kLine, second);
    };
    const auto store_twice = [&](int index, typename Isa::Vec first) TILEMUL_LAMBDA {
      auto second = first;
      Isa::zip_halves(first, second);
      store_two(index, first, second);
    };
    TILEMUL_UNROLL for (const int step : {0, 4, 2, 6}) {
      auto first = block.template weights<0>(slice * kSlice + 4 * step);
      auto second = block.template weights<0>(slice * kSlice + 4 * step + 4);
      Isa::zip_words(first, second);
      store_two(step, first, second);
    }
    TILEMUL_UNROLL for (int group = 0; group < kSlice / kKind.group; ++group) {
      const int in_block = slice * kKind.groups() + group;
      store_twice(Panel::scale_line(group), Factors::scale(block, in_block));
      if constexpr (kKind.has_offsets)
        store_twice(Panel::offset_line(group), block.offset(in_block));
    }
  }
};

// Pairs of rows, interleaved once for all the panels. An odd last row is paired with itself.
template <class Isa, Kind K, int Rows>
class PairedRows {
 public:
  static constexpr int kRows = (Rows + 1) / 2 * 2;

  TILEMUL_INLINE PairedRows(const Strip& strip, std::int64_t row, std::int64_t rows) {
    const std::byte* a[kRows];
    TILEMUL_UNROLL for (int r = 0; r < kRows; ++r) {
      const std::int64_t own = row + (r < kRows - 1 ? r : rows - 1);
      a[r] = strip.a + own * strip.a_row_stride;
      sums_[r] = strip.sums + own * strip.sums_stride;
    }
    for (std::int64_t slice = 0; slice < strip.slices; ++slice) {
      const std::int64_t offset = slice * kFormOf<Isa, K>.bytes();
      TILEMUL_UNROLL for (int p = 0; p < kPairs; ++p) {
        pair_up(a[2 * p] + offset, a[2 * p + 1] + offset, slices_[slice][p]);
      }
    }
  }

  TILEMUL_INLINE void multiply(const Strip& strip, std::int64_t column) const {
    constexpr std::int64_t kSliceBytes = Panel::kLines * kLine;
    Vec sums[kPairs][4];
    TILEMUL_UNROLL for (int p = 0; p < kPairs; ++p) {
      TILEMUL_UNROLL for (int v = 0; v < 4; v += 2) {
        sums[p][v] = load_floats<Isa>(sums_[2 * p] + column + 2 * v);
        sums[p][v + 1] = load_floats<Isa>(sums_[2 * p + 1] + column + 2 * v);
        Isa::zip_halves(sums[p][v], sums[p][v + 1]);
      }
    }
    const std::byte* b =
        strip.b.data + column / kPanel * kChunkSlices * kSliceBytes + column % kPanel * 4;
    for (const auto* a = slices_; a != slices_ + strip.slices; ++a, b += kSliceBytes) {
      TILEMUL_UNROLL for (int group = 0; group < kSlice / K.group; ++group)
          add_group(sums, *a, b, group);
    }
    TILEMUL_UNROLL for (int p = 0; p < kPairs; ++p) {
      TILEMUL_UNROLL for (int v = 0; v < 4; v += 2) {
        Isa::zip_halves(sums[p][v], sums[p][v + 1]);
        store_floats<Isa>(sums_[2 * p] + column + 2 * v, sums[p][v]);
        store_floats<Isa>(sums_[2 * p + 1] + column + 2 * v, sums[p][v + 1]);
      }
    }
  }

 private:
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  using Panel = SquaresPanel<K>;
  using Sums = Int8Sums<Isa, K>;
  static constexpr int kPairs = kRows / 2;
  static constexpr int kFactors = 1 + (K.has_offsets ? K.groups() : 0);

  struct Pair {
    Bytes values[kSteps / 2];
    Vec factors[kFactors];  // the scale and the sums, each row's twice
  };

  TILEMUL_INLINE static void pair_up(const std::byte* first, const std::byte* second, Pair& to) {
    TILEMUL_UNROLL for (int i = 0; i < kSteps / 2; i += 2) {
      to.values[i] = load_as<Isa, Bytes>(first + 8 * i);
      to.values[i + 1] = load_as<Isa, Bytes>(second + 8 * i);
      Isa::zip_halves(to.values[i], to.values[i + 1]);
    }
    TILEMUL_UNROLL for (int i = 0; i < kFactors; ++i) {
      const std::int64_t offset = i == 0 ? Int8Form::kScale : kFormOf<Isa, K>.sum(i - 1);
      Vec both = broadcast_from<Isa>(first + offset);
      Vec others = broadcast_from<Isa>(second + offset);
      Isa::zip_halves(both, others);
      to.factors[i] = both;
    }
  }

  TILEMUL_INLINE static void add_group(Vec (&sums)[kPairs][4], const Pair (&a)[kPairs],
                                       const std::byte*& b, int group) {
    const auto columns = [&](int line, int v) TILEMUL_LAMBDA {
      return load_as<Isa, Vec>(b + (line + v % 2) * kLine + v / 2 * sizeof(Vec));
    };
    Bits dots[kPairs][4];
    TILEMUL_UNROLL for (auto& pair : dots) {
      TILEMUL_UNROLL for (int v = 0; v < 4; ++v) {
        pair[v] = Sums::start(Bits{} + Sums::kBase, columns(Panel::scale_line(group), v));
        forget_loads_from<Isa>(b);
      }
    }
    TILEMUL_UNROLL for (int step = group * K.group / 4; step < (group + 1) * K.group / 4;
                        step += 2) {
      for_each_pair<kPairs, 4>(
          [&](int p) TILEMUL_LAMBDA { return a[p].values[step / 2]; },
          [&](int v) TILEMUL_LAMBDA { return reinterpret_cast<Bytes>(columns(step, v)); },
          [&](int p, int v, Bytes x, Bytes w)
              TILEMUL_LAMBDA { Isa::multiply_matrices(dots[p][v], x, w); });
    }
    const auto add = [&](int factor, int line, const auto& term) TILEMUL_LAMBDA {
      for_each_pair<kPairs, 4>([&](int p) TILEMUL_LAMBDA { return a[p].factors[factor]; },
                               [&](int v) TILEMUL_LAMBDA { return columns(line, v); },
                               [&](int p, int v, Vec of_a, Vec of_b) TILEMUL_LAMBDA {
                                 Isa::fma_in_place(sums[p][v], term(dots[p][v], of_b), of_a);
                               });
    };
    add(0, Panel::scale_line(group), [](Bits dot, Vec scale) TILEMUL_LAMBDA {
      return Sums::finish(dot, Sums::scales_from(scale));
    });
    if constexpr (K.has_offsets) {
      add(1 + group, Panel::offset_line(group),
          [](Bits, Vec offset) TILEMUL_LAMBDA { return offset; });
    }
  }

  Pair slices_[kChunkSlices][kPairs];
  float* sums_[kRows];
};

template <class Isa, Kind K, int Rows>
using RowsByLane =
    std::conditional_t<MultipliesMatrices<Isa>, PairedRows<Isa, K, Rows>, LaneRows<Isa, K, Rows>>;

// Takes the lowest tile that holds `rows`, and prefetches `share` bytes before each half panel.
template <class Isa, Kind K, int Rows>
TILEMUL_INLINE void multiply_rows_by_lane(Strip& strip, std::int64_t row, std::int64_t rows,
                                          std::int64_t share) {
  constexpr int kLower = Rows - RowsByLane<Isa, K, 1>::kRows;
  if constexpr (kLower > 0) {
    if (rows <= kLower) return multiply_rows_by_lane<Isa, K, kLower>(strip, row, rows, share);
  }
  const RowsByLane<Isa, K, Rows> tile(strip, row, rows);
  for (std::int64_t column = 0; column < strip.panels * kPanel; column += kHalfPanel) {
    const std::uintptr_t part = strip.ahead.address + column / kPanel * strip.ahead.panel_stride +
                                column / kHalfPanel % 2 * share;
    for (std::int64_t i = 0; i < share; i += kLine) Prefetcher::fetch<Prefetcher::l2>(part + i);
    tile.multiply(strip, column);
  }
  strip.ahead.address += 2 * share;
}

template <class Isa, Kind K, int Rows>
void int8_panel_strip_by_lane(Strip& given) {
  Strip strip = given;  // the stores cannot alias this
  const std::int64_t share = strip.ahead.bytes / (2 * ((strip.rows + Rows - 1) / Rows));
  for (std::int64_t row = 0; row < strip.rows; row += Rows) {
    const std::int64_t left = strip.rows - row;
    multiply_rows_by_lane<Isa, K, Rows>(strip, row, left < Rows ? left : Rows, share);
  }
}

}  // namespace tilemul::cpu::quantized::kernels
