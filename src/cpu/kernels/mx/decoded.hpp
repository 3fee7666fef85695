// For many rows, a chunk of a few panels is expanded once and stays in cache while the rows pass.
#pragma once

#include "cpu/kernels/mx/codes.hpp"

namespace tilemul::cpu::mx::kernels {

// Calls body(block, to) for each vector of each block, where `to` is its part of the first line.
template <class Isa, Source S, class Body>
TILEMUL_INLINE void for_each_block(const Codes& from, std::int64_t panels, std::int64_t blocks,
                                   std::byte* to, std::int64_t block_bytes,
                                   std::int64_t panel_bytes, const Body& body) {
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    Codes codes = from_panel<Isa, S>(from, panel);
    for (std::int64_t index = 0; index < blocks; ++index, next_block<Isa, S>(codes)) {
      TILEMUL_UNROLL for (int v = 0; v < kPerPanel<Isa>; ++v) {
        BlockCodes<Isa, S> block;
        block.load(codes, v);
        body(block, to + panel * panel_bytes + index * block_bytes + v * sizeof(typename Isa::Vec));
      }
    }
  }
}

template <class Isa, Source S>
void widen_panels(const Codes& from, std::int64_t panels, std::int64_t blocks, std::byte* to) {
  constexpr std::int64_t kBlockBytes = kBlock * kLine;
  for_each_block<Isa, S>(
      from, panels, blocks, to, kBlockBytes, blocks * kBlockBytes,
      [](const BlockCodes<Isa, S>& block, std::byte* line) __attribute__((always_inline)) {
        const typename Isa::Vec scales = block.scales();
        TILEMUL_UNROLL for (int step = 0; step < kSteps; ++step) {
          typename Isa::Vec weights[4];
          Isa::widen_codes(block.step(step), weights);
          TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
            store_as<Isa>(line + (4 * step + i) * kLine, weights[i] * scales);
          }
        }
      });
}

template <class Isa, Source S>
void decode_panels(const Codes& from, std::int64_t panels, std::int64_t blocks, std::byte* to) {
  using Bytes = typename Isa::Bytes;
  for_each_block<Isa, S>(
      from, panels, blocks, to, kDecodedBlockBytes, kDecodedPanelBytes,
      [](const BlockCodes<Isa, S>& block, std::byte* line) __attribute__((always_inline)) {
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
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  const auto offset_of = [](int v) __attribute__((always_inline)) {
    return v / kPerPanel<Isa> * kDecodedPanelBytes + v % kPerPanel<Isa> * sizeof(Vec);
  };

  const Strip local = strip;  // the stores cannot alias this
  std::uintptr_t ahead = local.ahead;
  for (std::int64_t row = 0; row < local.rows; ++row) {
    for (const std::uintptr_t end = ahead + local.ahead_step; ahead < end; ahead += kLine) {
      Prefetcher::fetch(ahead);
    }
    Vec sums[kVectors] = {};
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
    float* to = local.sums + row * local.sums_stride + panel * kPanel;
    TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v, to += Isa::kLanes) {
      store_floats<Isa>(to, local.accumulate ? sums[v] + load_floats<Isa>(to) : sums[v]);
    }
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
          {decoded_strip<Isa, Panels>, decoded_strip<Isa, Panels>}};
}

}  // namespace tilemul::cpu::mx::kernels
