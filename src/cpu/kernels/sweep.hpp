// The sweep kernels, for few rows against weights stored [K, N].
//
// An outer kernel would read such weights once for each strip of rows, down columns whose stride
// is often a power of two and so thrashes one set of L1. Here the roles are swapped: a few rows of
// one panel wait in registers while all the rows of sums pass through. So each weight is loaded and
// widened once, from a few long sequential streams. The running sums are kept panel by panel, which
// makes them one more sequential stream, and so as good in L2 as in L1.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace tilemul::cpu::kernels {

// One pass over the strip, which adds the products of `Depth` values of k.
template <class Isa, Type W, int Depth>
class SweepPass {
 public:
  TILEMUL_INLINE static void run(const Strip& strip, std::int64_t k, std::int64_t panels) {
    const Weights weights = strip.b;
    const std::byte* b = weights.data + k * weights.depth_stride;
    const std::byte* const a = strip.a + k * 4;
    const std::int64_t a_stride = strip.a_stride;
    const std::int64_t rows = strip.rows;
    float* sums = strip.running_sums;

    // Prefetches run some tiles ahead, and so go on into a later pass.
    constexpr std::int64_t kAhead = 12;
    const std::int64_t passes_ahead = panels > kAhead ? 0 : kAhead / panels;
    const std::int64_t panels_ahead = kAhead - passes_ahead * panels;
    const std::int64_t pass_stride = Depth * weights.depth_stride;
    const std::int64_t near = passes_ahead * pass_stride + panels_ahead * weights.group_stride;
    const std::int64_t wrapped = near + pass_stride - panels * weights.group_stride;

    for (std::int64_t left = panels; left > 0; --left, b += weights.group_stride) {
      Vec w[Depth][kVectors];
      TILEMUL_UNROLL for (int d = 0; d < Depth; ++d) {
        TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
          w[d][v] = Isa::template load<W>(b + d * weights.depth_stride + v * kLanes * kSize<W>);
        }
      }
      if (kSize<W> == 4 || (left & 1) != 0) {  // once a cache line
        const auto ahead =
            reinterpret_cast<std::uintptr_t>(b) + (left > panels_ahead ? near : wrapped);
        TILEMUL_UNROLL for (int d = 0; d < Depth; ++d)
            Prefetcher::fetch(ahead + d * weights.depth_stride);
      }
      const std::byte* row = a;
      float* const end = sums + rows * kPanel;
#pragma GCC unroll 2
      for (; sums != end; sums += kPanel, row += a_stride) update(sums, row, w);
    }
  }

 private:
  using Vec = typename Isa::Vec;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kVectors = kPanel / kLanes;

  // A row is a chain of dependent multiply-adds. The core overlaps the chains of several rows.
  TILEMUL_INLINE static void update(float* sums, const std::byte* a,
                                    const Vec (&w)[Depth][kVectors]) {
    Vec row[kVectors];
    TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
      row[v] = load_floats<Isa>(sums + v * kLanes);
      Isa::keep_in_register(row[v]);
    }
    TILEMUL_UNROLL for (int d = 0; d < Depth; ++d) {
      const Vec x = broadcast_from<Isa>(a + d * 4);
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = Isa::fma(x, w[d][v], row[v]);
    }
    TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) store_floats<Isa>(sums + v * kLanes, row[v]);
  }
};

// Moves the running sums into the strip's rows.
template <class Isa>
[[gnu::noinline]] void deliver_running_sums(const Strip& strip, std::int64_t panels) {
  const float* from = strip.running_sums;
  const std::int64_t rows = strip.rows;
  const std::int64_t stride = strip.sums_stride;
  const bool accumulate = strip.accumulate;
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    float* to = strip.sums + panel * kPanel;
    for (std::int64_t r = 0; r < rows; ++r, from += kPanel, to += stride) {
      TILEMUL_UNROLL for (int i = 0; i < kPanel; i += Isa::kLanes) {
        const auto sum = load_floats<Isa>(from + i);
        store_floats<Isa>(to + i, accumulate ? sum + load_floats<Isa>(to + i) : sum);
      }
    }
  }
}

template <class Isa, Type W, int Depth>
void sweep_strip(Strip& strip) {
  const std::int64_t panels = (strip.columns + kPanel - 1) / kPanel;
  std::memset(strip.running_sums, 0, panels * strip.rows * kPanel * sizeof(float));
  std::int64_t k = 0;
  for (; k + Depth <= strip.depth; k += Depth) SweepPass<Isa, W, Depth>::run(strip, k, panels);
  for (; k + 2 <= strip.depth; k += 2) SweepPass<Isa, W, 2>::run(strip, k, panels);
  if (k < strip.depth) SweepPass<Isa, W, 1>::run(strip, k, panels);
  deliver_running_sums<Isa>(strip, panels);
}

template <class Isa, Type W, int Depth>
constexpr Kernel sweep_kernel() {
  return {.family = Family::sweep,
          .weights = W,
          .rows = kMaxSweepRows,
          .columns = kPanel,
          .prefetches_per_step = 0,
          .depth_step = Depth,
          .run = sweep_strip<Isa, W, Depth>};
}

}  // namespace tilemul::cpu::kernels
