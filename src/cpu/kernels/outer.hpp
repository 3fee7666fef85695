// The outer-product kernels. Each lane is one column of Y, and each element is one chain of
// multiply-adds along K, so there are no sums across lanes and every tile gives the same bits.
#pragma once

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/simd.hpp"

namespace tilemul::cpu::kernels {

template <class Isa, Type W, int Rows, int TilePanels>
class OuterTile {
 public:
  static constexpr std::int64_t kColumns = TilePanels * kPanel;
  // One request for each cache line of weights that a step reads.
  static constexpr int kPrefetches = (kColumns * kSize<W> + 63) / 64;

  TILEMUL_INLINE static void run(Strip& strip, std::int64_t column) {
    Vec sums[Rows][kVectors];
    TILEMUL_UNROLL for (auto& row : sums) {
      TILEMUL_UNROLL for (Vec& sum : row) sum = Vec{};
    }
    prefetch_output(strip, column);
    strip.next_a.burst(8);

    const std::byte* a = strip.a;
    const std::int64_t a_stride = strip.a_stride;
    const std::int64_t depth = strip.depth;
    const Weights weights = strip.b;
    const std::byte* b = weights.data + column / kPanel * weights.group_stride;
    std::uintptr_t ahead = strip.next_b.next;
    const std::uintptr_t ahead_step = strip.next_b.step;
    if (ahead_step != 0) {
#pragma GCC unroll 2
      for (std::int64_t k = 0; k < depth; ++k) {
        TILEMUL_UNROLL for (int i = 0; i < kPrefetches; ++i, ahead += ahead_step) {
          Prefetcher::fetch(ahead);
        }
        step(sums, a + k * 4, a_stride, b + k * weights.depth_stride, weights.group_stride);
      }
      strip.next_b.advance_to(ahead);
    } else {
#pragma GCC unroll 4
      for (std::int64_t k = 0; k < depth; ++k) {
        step(sums, a + k * 4, a_stride, b + k * weights.depth_stride, weights.group_stride);
      }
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
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kPerPanel = kPanel / kLanes;
  static constexpr int kVectors = TilePanels * kPerPanel;
  using Accumulators = Vec[Rows][kVectors];

  TILEMUL_INLINE static Vec load_weights(const std::byte* b, std::int64_t panel_stride, int v) {
    return Isa::template load<W>(b + v / kPerPanel * panel_stride +
                                 v % kPerPanel * kLanes * kSize<W>);
  }

  // The shorter side of the tile waits in registers while the longer passes through one more.
  TILEMUL_INLINE static void step(Accumulators& sums, const std::byte* a, std::int64_t a_stride,
                                  const std::byte* b, std::int64_t panel_stride) {
    if constexpr (kVectors <= Rows) {
      Vec w[kVectors];
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load_weights(b, panel_stride, v);
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        const Vec x = broadcast_from<Isa>(a + r * a_stride);
        TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = Isa::fma(x, w[v], sums[r][v]);
        }
      }
    } else {
      Vec x[Rows];
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) x[r] = broadcast_from<Isa>(a + r * a_stride);
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vec w = load_weights(b, panel_stride, v);
        if constexpr (Rows > 1) Isa::keep_in_register(w);
        TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] = Isa::fma(x[r], w, sums[r][v]);
      }
    }
  }

  TILEMUL_INLINE static void prefetch_output(const Strip& strip, std::int64_t column) {
    const bool to_y = strip.y.data != nullptr;
    const std::byte* first = to_y ? strip.y.data + column * strip.y.column_stride
                                  : reinterpret_cast<const std::byte*>(strip.sums + column);
    const std::int64_t stride = to_y ? strip.y.row_stride : strip.sums_stride * 4;
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      // The end of the tile's row: its start shares a line with the tile before, or is that line.
      Prefetcher::fetch(reinterpret_cast<std::uintptr_t>(first + r * stride) + 63);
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
    Vec total{};  // NaN if any element is; one test is cheaper than mending each
    TILEMUL_UNROLL for (auto& row : sums) {
      TILEMUL_UNROLL for (Vec& sum : row) sum *= alpha;
      Vec row_total = row[0];
      TILEMUL_UNROLL for (int v = 1; v < kVectors; ++v) row_total += row[v];
      total += row_total;
    }
    std::byte* y = strip.y.data + column * strip.y.column_stride;
    const std::int64_t stride = strip.y.row_stride;
    const std::int64_t columns = strip.columns - column;
    if (columns < kColumns || Isa::any_nan(total)) [[unlikely]] {
      float tile[Rows * kColumns];
      store_sums(sums, tile, kColumns);
      store_with_care(tile, y, strip.y.type, stride, columns < kColumns ? columns : kColumns);
      return;
    }
    switch (strip.y.type) {
      case Type::f32: store_whole<Type::f32>(sums, y, stride); break;
      case Type::f16: store_whole<Type::f16>(sums, y, stride); break;
      case Type::bf16: store_whole<Type::bf16>(sums, y, stride); break;
    }
  }

  template <Type Y>
  TILEMUL_INLINE static void store_whole(const Accumulators& sums, std::byte* y,
                                         std::int64_t stride) {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        Isa::template store<Y>(y + r * stride + v * kLanes * kSize<Y>, sums[r][v]);
      }
    }
  }

  TILEMUL_INLINE static void store_with_care(const float* tile, std::byte* y, Type type,
                                             std::int64_t stride, std::int64_t columns) {
    store_rows<Isa>(tile, kColumns, Rows, columns, Matrix{y, type, stride, formats::size_of(type)});
  }
};

// The panels that are left over take one tile of their own width, since a row of narrow tiles would
// wait on each multiply-add.
template <class Isa, Type W, int Rows, int TilePanels>
TILEMUL_INLINE void outer_tiles(Strip& strip, std::int64_t column) {
  using Tile = OuterTile<Isa, W, Rows, TilePanels>;
  for (; column + Tile::kColumns - kPanel < strip.columns; column += Tile::kColumns) {
    Tile::run(strip, column);
  }
  if constexpr (TilePanels > 1) outer_tiles<Isa, W, Rows, TilePanels - 1>(strip, column);
}

template <class Isa, Type W, int Rows, int TilePanels>
void outer_strip(Strip& strip) {
  outer_tiles<Isa, W, Rows, TilePanels>(strip, 0);
}

template <class Isa, Type W, int Rows, int TilePanels>
constexpr Kernel outer_kernel() {
  using Tile = OuterTile<Isa, W, Rows, TilePanels>;
  return {Family::outer,
          W,
          Rows,
          Tile::kColumns,
          Tile::kPrefetches,
          1,
          outer_strip<Isa, W, Rows, TilePanels>};
}

}  // namespace tilemul::cpu::kernels
