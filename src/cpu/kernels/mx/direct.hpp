// Kernels for a few rows. They decode the weights in registers, so each is read once and never
// written.
#pragma once

#include "cpu/kernels/mx/codes.hpp"

namespace tilemul::cpu::mx::kernels {

// A as it is. Each element is one chain of multiply-adds with the exact weights, as in the outer
// kernels. The chains of all the tile's vectors advance together, to hide their latency.
template <class Isa, Source S, int Rows, int Vectors>
struct FloatArithmetic {
  using Vec = typename Isa::Vec;
  static constexpr std::int64_t kBlockBytes = kBlock * sizeof(float);

  TILEMUL_INLINE static void add_block(Vec (&sums)[Rows][Vectors], const std::byte* a,
                                       std::int64_t a_stride, const Codes& codes) {
    BlockCodes<Isa, S> blocks[Vectors];
    Vec scales[Vectors];
    TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
      blocks[v].load(codes, v);
      scales[v] = blocks[v].scales();
    }
    TILEMUL_UNROLL for (int step = 0; step < kSteps; ++step) {
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
        Vec weights[4];
        Isa::widen_codes(blocks[v].step(step), weights);
        TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
          const Vec weight = weights[i] * scales[v];
          TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
            const Vec x = broadcast_from<Isa>(a + r * a_stride + (4 * step + i) * sizeof(float));
            sums[r][v] = Isa::fma(x, weight, sums[r][v]);
            Isa::keep_in_register(sums[r][v]);
          }
        }
      }
    }
  }
};

// A quantised. A block's sum is an exact integer, which one multiply-add scales.
template <class Isa, Source S, int Rows, int Vectors>
struct IntegerArithmetic {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  static constexpr std::int64_t kBlockBytes = sizeof(IntegerBlock);

  TILEMUL_INLINE static void add_block(Vec (&sums)[Rows][Vectors], const std::byte* a,
                                       std::int64_t a_stride, const Codes& codes) {
    TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
      BlockCodes<Isa, S> block;
      block.load(codes, v);
      Bits dots[Rows];
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        dots[r] = broadcast_as<Isa, Bits>(a + r * a_stride + offsetof(IntegerBlock, start));
      }
      // Both halves of a word in turn, so that it needs its register only briefly.
      TILEMUL_UNROLL for (const int step : {0, 4, 1, 5, 2, 6, 3, 7}) {
        const Bytes weights = Isa::template decode<kWeightOffset>(block.step(step));
        TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
          dots[r] = Isa::multiply_bytes(dots[r], weights,
                                        broadcast_as<Isa, Bytes>(a + r * a_stride + 4 * step));
        }
      }
      const Vec scales = block.scales();
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        const Vec a_scale = broadcast_from<Isa>(a + r * a_stride + offsetof(IntegerBlock, scale));
        sums[r][v] = Isa::fma(Isa::sums_to_floats(dots[r]) * scales, a_scale, sums[r][v]);
      }
    }
  }
};

template <class Isa, Family F, Source S, int Rows, int Panels>
TILEMUL_INLINE void direct_tile(Strip& strip, std::int64_t panel) {
  using Vec = typename Isa::Vec;
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  using Arithmetic =
      std::conditional_t<F == Family::floats, FloatArithmetic<Isa, S, Rows, kVectors>,
                         IntegerArithmetic<Isa, S, Rows, kVectors>>;
  constexpr int kPrefetches = (Panels * kPackedBlockBytes + kLine - 1) / kLine;

  Codes codes = from_panel<Isa, S>(strip.b, panel);
  const std::int64_t a_stride = strip.a_row_stride;
  std::uintptr_t ahead = strip.ahead;
  const std::int64_t ahead_step = Panels * strip.ahead_step;
  for (std::int64_t first = 0; first < strip.blocks; first += kChunkBlocks) {
    Vec sums[Rows][kVectors] = {};
    const std::int64_t left = strip.blocks - first;
    const std::byte* a = strip.a + first / kChunkBlocks * strip.a_chunk_stride;
    const std::byte* end =
        a + (left < kChunkBlocks ? left : kChunkBlocks) * Arithmetic::kBlockBytes;
    for (; a != end; a += Arithmetic::kBlockBytes) {
      TILEMUL_UNROLL for (int i = 0; i < kPrefetches; ++i) Prefetcher::fetch(ahead + i * kLine);
      ahead += ahead_step;
      Arithmetic::add_block(sums, a, a_stride, codes);
      next_block<Isa, S>(codes);
    }
    const bool accumulate = strip.accumulate || first > 0;
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      float* to = strip.sums + r * strip.sums_stride + panel * kPanel;
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v, to += Isa::kLanes) {
        store_floats<Isa>(to, accumulate ? sums[r][v] + load_floats<Isa>(to) : sums[r][v]);
      }
    }
  }
  strip.ahead = ahead;
}

template <class Isa, Family F, Source S, int Rows, int Panels>
void direct_strip(Strip& strip) {
  std::int64_t panel = 0;
  for (; panel + Panels <= strip.panels; panel += Panels) {
    direct_tile<Isa, F, S, Rows, Panels>(strip, panel);
  }
  if constexpr (Panels > 1) {
    for (; panel < strip.panels; ++panel) direct_tile<Isa, F, S, Rows, 1>(strip, panel);
  }
}

template <class Isa, Family F, int Rows, int Panels>
constexpr Kernel direct_kernel() {
  return {F,
          Rows,
          Panels * kPanel,
          {direct_strip<Isa, F, Source::packed, Rows, Panels>,
           direct_strip<Isa, F, Source::rows, Rows, Panels>}};
}

}  // namespace tilemul::cpu::mx::kernels
