// The outer-product kernels. Each lane is one column of Y, and each element is one chain of
// multiply-adds along K, so there are no sums across lanes and every tile gives the same bits.
#pragma once

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/operands.hpp"

namespace tilemul::cpu::kernels {

template <class Isa, Operands O, int Rows, int TilePanels>
class OuterTile {
 public:
  static constexpr std::int64_t kColumns = TilePanels * kPanel;
  static constexpr int kStepDepth = has_panels_of_pairs(O) ? 2 : 1;
  // One request for each cache line of weights that a step reads.
  static constexpr int kPrefetches = (kColumns * kStepDepth * kSize<weight_type(O)> + 63) / 64;

  TILEMUL_INLINE static void run(Strip& strip, std::int64_t column) {
    Vec sums[Rows][kVectors];
    TILEMUL_UNROLL for (auto& row : sums) {
      TILEMUL_UNROLL for (Vec& sum : row) sum = Vec{};
    }
    prefetch_output(strip, column);
    strip.next_a.burst(TilePanels > 1 && Rows > 3 ? 16 : 8);

    const std::byte* a = strip.a;
    const std::int64_t a_stride = strip.a_stride;
    const std::int64_t steps = (strip.depth + Lane::kDepth - 1) / kStepDepth;
    const Weights weights = strip.b;
    const std::byte* b = weights.data + column / kPanel * weights.group_stride;
    std::int64_t i = 0;
    if constexpr (MultipliesByLane<Isa>) i = step_by_lanes(sums, strip, b, steps);
    while (strip.next_b.step != 0 && i < steps) {
      std::uintptr_t ahead = strip.next_b.next;
      const std::uintptr_t ahead_step = strip.next_b.step;
      const std::int64_t stretch = strip.next_b.stretch;
      const std::int64_t end = steps - i < 2 * stretch ? steps : i + stretch;
#pragma GCC unroll 2
      for (; i < end; ++i) {
        TILEMUL_UNROLL for (int line = 0; line < kPrefetches; ++line, ahead += ahead_step) {
          Prefetcher::fetch<Prefetcher::l2>(ahead);
        }
        step(sums, a + i * kStepBytes, a_stride, b + i * weights.depth_stride,
             weights.group_stride);
      }
      strip.next_b.end_stretch(ahead);
    }
#pragma GCC unroll 4
    for (; i < steps; ++i) {
      step(sums, a + i * kStepBytes, a_stride, b + i * weights.depth_stride, weights.group_stride);
    }
    if (O == Operands::packed_bf16 && strip.depth % 2 != 0) {
      multiply<false>(sums, a + steps * kStepBytes, a_stride, b + steps * weights.depth_stride,
                      weights.group_stride);
    }

    if (strip.accumulate) add_earlier_chunks(sums, strip.sums + column, strip.sums_stride);
    if (strip.y.data == nullptr) {
      store_sums(sums, strip.sums + column, strip.sums_stride);
    } else {
      store_y(sums, strip, column);
    }
  }

 private:
  using Vec = typename Isa::Vec;
  using Lane = Lanes<Isa, O>;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr std::int64_t kStepBytes = kStepDepth * kSize<Lane::kA>;  // of a row of A
  static constexpr int kPerPanel = kPanel / kLanes;
  static constexpr int kVectors = TilePanels * kPerPanel;
  using Accumulators = Vec[Rows][kVectors];
  // An instruction set may take a tile of pairs two steps at a time, in squares of 2 x 2 sums.
  static constexpr bool kInSquares = requires(Accumulators & sums) {
    Isa::squares_to_rows(sums);
  };
  static constexpr int kVectorSteps = kInSquares ? 2 : kLanes * 4 / kStepBytes;  // in a vector of A

  template <bool Odd>
  TILEMUL_INLINE static Vec load_weights(const std::byte* b, std::int64_t panel_stride, int v) {
    constexpr Type kStored = has_panels_of_pairs(O) ? Type::f32 : Lane::kWeights;
    const Vec loaded = Isa::template load<kStored>(b + v / kPerPanel * panel_stride +
                                                   v % kPerPanel * kLanes * kSize<kStored>);
    return O == Operands::packed_bf16 ? half_of_pairs<Isa>(loaded, Odd) : loaded;
  }

  TILEMUL_INLINE static void step(Accumulators& sums, const std::byte* a, std::int64_t a_stride,
                                  const std::byte* b, std::int64_t panel_stride) {
    multiply<false>(sums, a, a_stride, b, panel_stride);
    if constexpr (O == Operands::packed_bf16) {
      // Loading the pairs again is cheaper than the registers that would hold them.
      if constexpr (Rows > 1) asm volatile("" : "+r"(b));
      multiply<true>(sums, a + 4, a_stride, b, panel_stride);
    }
  }

  // The shorter side of the tile waits in registers while the longer passes through one more.
  template <bool Odd>
  TILEMUL_INLINE static void multiply(Accumulators& sums, const std::byte* a, std::int64_t a_stride,
                                      const std::byte* b, std::int64_t panel_stride) {
    if constexpr (kVectors <= Rows) {
      Vec w[kVectors];
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) w[v] =
          load_weights<Odd>(b, panel_stride, v);
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        const Vec x = broadcast_from<Isa>(a + r * a_stride);
        TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = Lane::multiply_add(x, w[v], sums[r][v]);
        }
      }
    } else {
      Vec x[Rows];
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) x[r] = broadcast_from<Isa>(a + r * a_stride);
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vec w = load_weights<Odd>(b, panel_stride, v);
        if constexpr (Rows > 1) Isa::keep_in_register(w);
        TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] =
            Lane::multiply_add(x[r], w, sums[r][v]);
      }
    }
  }

  // Takes all the steps, and all but the last few with whole vectors of A. Returns their number.
  TILEMUL_INLINE static std::int64_t step_by_lanes(Accumulators& sums, Strip& strip,
                                                   const std::byte* b, std::int64_t steps) {
    const std::byte* a = strip.a;
    const std::int64_t a_stride = strip.a_stride;
    const Weights weights = strip.b;
    const auto multiply_vectors = [&](std::int64_t first) TILEMUL_LAMBDA {
      if constexpr (kInSquares) {
        Isa::multiply_squares(sums, a + first * kStepBytes, a_stride, b, b + weights.depth_stride);
        b += 2 * weights.depth_stride;
        asm volatile("" : "+r"(b));  // or GCC keeps it on the stack
      } else {
        multiply_by_lanes(sums, a + first * kStepBytes, a_stride, b, weights);
      }
    };
    const std::int64_t whole = steps / kVectorSteps * kVectorSteps;
    std::int64_t i = 0;
    while (strip.next_b.step != 0 && i < whole) {
      std::uintptr_t ahead = strip.next_b.next;
      const std::uintptr_t ahead_step = strip.next_b.step;
      const std::int64_t stretch = strip.next_b.stretch;
      const std::int64_t end = whole - i < 2 * stretch ? whole : i + stretch;
      for (; i < end; i += kVectorSteps) {
        TILEMUL_UNROLL for (int line = 0; line < kVectorSteps * kPrefetches; ++line) {
          Prefetcher::fetch<Prefetcher::l2>(ahead);
          ahead += ahead_step;
        }
        multiply_vectors(i);
        asm volatile("" : "+r"(ahead));  // or GCC keeps it on the stack
      }
      strip.next_b.end_stretch(ahead);
    }
    for (; i < whole; i += kVectorSteps) multiply_vectors(i);
    if constexpr (kInSquares) Isa::squares_to_rows(sums);
#pragma GCC unroll 1
    for (; i < steps; ++i, b += weights.depth_stride) {
      step(sums, a + i * kStepBytes, a_stride, b, weights.group_stride);
    }
    return steps;
  }

  // A vector of each row waits in registers while the weights pass through one more. Advances `b`.
  TILEMUL_INLINE static void multiply_by_lanes(Accumulators& sums, const std::byte* a,
                                               std::int64_t a_stride, const std::byte*& b,
                                               const Weights& weights) {
    Vec x[Rows];
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      x[r] = Isa::template load<Type::f32>(a + r * a_stride);
    }
    for_each_constant<kLanes>([&](auto lane) TILEMUL_LAMBDA {
      constexpr int kLane = lane();
      constexpr bool kOdd = kLane % 2 != 0;
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vec w = load_weights<kOdd>(b, weights.group_stride, v);
        Isa::keep_in_register(w);
        TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
          sums[r][v] = Lane::template multiply_add_by_lane<kLane>(x[r], w, sums[r][v]);
        }
      }
      if (O != Operands::packed_bf16 || kOdd) b += weights.depth_stride;
      // Or the compiler keeps a pointer for each lane, and holds pairs for their second use.
      asm volatile("" : "+r"(b));
    });
  }

  TILEMUL_INLINE static void prefetch_output(const Strip& strip, std::int64_t column) {
    const bool to_y = strip.y.data != nullptr;
    const std::byte* first = to_y ? strip.y.data + column * strip.y.column_stride
                                  : reinterpret_cast<const std::byte*>(strip.sums + column);
    const std::int64_t stride = to_y ? strip.y.row_stride : strip.sums_stride * 4;
    const std::int64_t bytes = kColumns * (to_y ? strip.y.column_stride : 4);
    for (std::int64_t line = 0; line < bytes; line += 64) {
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        // A line's end, as its start is shared with the tile before, or is that line.
        Prefetcher::fetch(reinterpret_cast<std::uintptr_t>(first + r * stride) + line + 63);
      }
    }
  }

  TILEMUL_INLINE static void add_earlier_chunks(Accumulators& sums, const float* from,
                                                std::int64_t stride) {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] += load_floats<Isa>(from + r * stride + v * kLanes);
      }
    }
  }

  TILEMUL_INLINE static void store_sums(const Accumulators& sums, float* to, std::int64_t stride) {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        store_floats<Isa>(to + r * stride + v * kLanes, sums[r][v]);
      }
    }
  }

  TILEMUL_INLINE static void store_y(Accumulators& sums, const Strip& strip, std::int64_t column) {
    const Vec alpha = Isa::broadcast(strip.alpha);
    if (strip.bias == nullptr) {
      TILEMUL_UNROLL for (auto& row : sums) {
        TILEMUL_UNROLL for (Vec& sum : row) sum *= alpha;
      }
    } else {  // to the bit as in scale_and_add_bias
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec bias = load_floats<Isa>(strip.bias + column + v * kLanes) * strip.beta;
        TILEMUL_UNROLL for (auto& row : sums) row[v] = Isa::fma(alpha, row[v], bias);
      }
    }
    Vec total{};  // NaN if any element is; one test is cheaper than mending each
    TILEMUL_UNROLL for (auto& row : sums) {
      Vec row_total = row[0];
      TILEMUL_UNROLL for (int v = 1; v < kVectors; ++v) row_total += row[v];
      total += row_total;
    }
    std::byte* y = strip.y.data + column * strip.y.column_stride;
    const std::int64_t stride = strip.y.row_stride;
    const std::int64_t columns = strip.columns - column;
    if ((columns < kColumns && !Isa::kHasMasks) || Isa::any_nan(total)) [[unlikely]] {
      float tile[Rows * kColumns];
      store_sums(sums, tile, kColumns);
      store_with_care(tile, y, strip.y.type, stride, columns < kColumns ? columns : kColumns);
      return;
    }
    switch (strip.y.type) {
      case Type::f32: store_directly<Type::f32>(sums, y, stride, columns); break;
      case Type::f16: store_directly<Type::f16>(sums, y, stride, columns); break;
      case Type::bf16: store_directly<Type::bf16>(sums, y, stride, columns); break;
    }
  }

  template <Type Y>
  TILEMUL_INLINE static void store_directly(const Accumulators& sums, std::byte* y,
                                            std::int64_t stride, std::int64_t columns) {
    const int in_last = columns < kColumns ? static_cast<int>(columns - kColumns) + kLanes : kLanes;
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        std::byte* to = y + r * stride + v * kLanes * kSize<Y>;
        if (Isa::kHasMasks && v == kVectors - 1) {
          Isa::template store_first<Y>(to, sums[r][v], in_last);
        } else {
          Isa::template store<Y>(to, sums[r][v]);
        }
      }
    }
  }
  static_assert(!Isa::kHasMasks || kLanes == kPanel, "only the last vector may be ragged");

  TILEMUL_INLINE static void store_with_care(const float* tile, std::byte* y, Type type,
                                             std::int64_t stride, std::int64_t columns) {
    store_rows<Isa>(tile, kColumns, Rows, columns, Matrix{y, type, stride, formats::size_of(type)});
  }
};

// The panels that are left over take one tile of their own width, since a row of narrow tiles would
// wait on each multiply-add.
template <class Isa, Operands O, int Rows, int TilePanels>
TILEMUL_INLINE void outer_tiles(Strip& strip, std::int64_t column) {
  using Tile = OuterTile<Isa, O, Rows, TilePanels>;
  for (; column + Tile::kColumns - kPanel < strip.columns; column += Tile::kColumns) {
    Tile::run(strip, column);
  }
  if constexpr (TilePanels > 1) outer_tiles<Isa, O, Rows, TilePanels - 1>(strip, column);
}

template <class Isa, Operands O, int Rows, int TilePanels>
void outer_strip(Strip& strip) {
  outer_tiles<Isa, O, Rows, TilePanels>(strip, 0);
}

template <class Isa, Operands O, int Rows, int TilePanels>
constexpr Kernel outer_kernel() {
  using Tile = OuterTile<Isa, O, Rows, TilePanels>;
  return {Family::outer,
          O,
          Rows,
          Tile::kColumns,
          Tile::kPrefetches,
          Tile::kStepDepth,
          outer_strip<Isa, O, Rows, TilePanels>};
}

}  // namespace tilemul::cpu::kernels
