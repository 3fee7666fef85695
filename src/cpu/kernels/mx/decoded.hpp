// For many rows of quantised A, a chunk of a few panels is decoded to bytes once, and stays in L1
// while the rows pass.
#pragma once

#include "cpu/kernels/mx/codes.hpp"

namespace tilemul::cpu::mx::kernels {

template <class Isa, Source S>
void decode_panels(const Codes& from, std::int64_t panels, std::int64_t blocks, std::byte* to) {
  using Bytes = typename Isa::Bytes;
  expand_blocks<Isa, S, kDecodedBlockBytes>(
      from, panels, blocks, to,
      [](const BlockCodes<Isa, S>& block, std::byte* line) TILEMUL_LAMBDA {
        Bytes negated{};  // eight weights are at most 96
        TILEMUL_UNROLL for (const int step : {0, 4, 1, 5, 2, 6, 3, 7}) {
          const Bytes weights = Isa::template decode<0>(block.step(step));
          store_as<Isa>(line + step * kLine, weights);
          negated -= weights;
        }
        const Bytes offset = Bytes{} + static_cast<std::int8_t>(kActivationOffset);
        store_as<Isa>(line + kDecodedStarts,
                      Isa::multiply_bytes(typename Isa::Bits{}, offset, negated));
        store_as<Isa>(line + kDecodedScales, block.scales());
      });
}

// One row at a time, with every weight a memory operand of its multiply. A taller tile would load
// less, but its loads would be instructions of their own, and its f32 sums would not fit in
// registers.
template <class Isa, int Panels>
TILEMUL_INLINE void decoded_tile(Strip& strip, std::int64_t panel) {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  constexpr std::int64_t kDecodedPanelBytes = kChunkBlocks * kDecodedBlockBytes;
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  const auto offset_of = [](int v) TILEMUL_LAMBDA {
    return v / kPerPanel<Isa> * kDecodedPanelBytes + v % kPerPanel<Isa> * sizeof(Vec);
  };

  const Strip local = strip;  // the stores cannot alias this
  std::uintptr_t ahead = local.ahead;
  for (std::int64_t row = 0; row < local.rows; ++row) {
    for (const std::uintptr_t end = ahead + local.ahead_step; ahead < end; ahead += kLine) {
      Prefetcher::fetch(ahead);
    }
    TileSums<Isa, 1, kVectors> tile(local, row, panel);
    auto& sums = tile.values[0];
    const std::byte* b = local.b.data + panel * kDecodedPanelBytes;
    const std::byte* a = local.a + row * local.a_row_stride;
    for (const std::byte* end = a + local.blocks * sizeof(IntegerBlock); a != end;
         a += sizeof(IntegerBlock), b += kDecodedBlockBytes) {
      Bits dots[kVectors];
      TILEMUL_UNROLL for (int step = 0; step < kSteps; ++step) {
        const auto x = broadcast_as<Isa, Bytes>(a + 4 * step);
        TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const std::byte* lines = b + offset_of(v);
          dots[v] =
              Isa::multiply_bytes(step == 0 ? load_as<Isa, Bits>(lines + kDecodedStarts) : dots[v],
                                  x, load_as<Isa, Bytes>(lines + step * kLine));
        }
      }
      const Vec a_scale = broadcast_from<Isa>(a + offsetof(IntegerBlock, scale));
      TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto scales = load_as<Isa, Vec>(b + offset_of(v) + kDecodedScales);
        sums[v] = Isa::fma(Isa::sums_to_floats(dots[v]) * scales, a_scale, sums[v]);
      }
    }
    tile.store();
  }
  strip.ahead = ahead;
}

// The panels that are left over take the widest tile that they fill.
template <class Isa, int Panels>
void decoded_strip(Strip& strip) {
  const std::int64_t rest = strip.panels % Panels;
  for (std::int64_t panel = rest; panel < strip.panels; panel += Panels) {
    decoded_tile<Isa, Panels>(strip, panel);
  }
  if constexpr (Panels > 1) {
    if (rest == 0) return;
    Strip narrow = strip;
    narrow.panels = rest;
    decoded_strip<Isa, Panels - 1>(narrow);
    strip.ahead = narrow.ahead;
  }
}

template <class Isa, int Panels>
constexpr Kernel decoded_kernel() {
  return {Family::decoded,
          1,
          Panels * kPanel,
          {decoded_strip<Isa, Panels>, decoded_strip<Isa, Panels>, decoded_strip<Isa, Panels>}};
}

}  // namespace tilemul::cpu::mx::kernels
