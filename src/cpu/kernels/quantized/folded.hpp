// For A as it is, each weight becomes scale * q + offset in f32. The product is then the one of
// dequantised weights, special values included, and many rows take the outer kernels of floats.
//
// Converting to f32 takes several times as long as decoding, so little is lost by doing it in a
// second step, from bytes in L1. That step knows only the format's Folding.
#pragma once

#include "cpu/kernels/quantized/decoder.hpp"
#include "cpu/kernels/quantized/side_arrays.hpp"

namespace tilemul::cpu::quantized::kernels {

// 16 values of k, which is the shortest group: four lines of q, one of scales and one of offsets.
template <class Isa, Folding F>
struct ScaledBytes {
  using Vec = typename Isa::Vec;
  static constexpr int kDepth = 16;
  static constexpr int kLines = 6;
  static constexpr int kSliceLines = kSlice / kDepth * kLines;
  static constexpr std::int64_t kPanelBytes = kChunkSlices * kSliceLines * kLine;

  TILEMUL_INLINE Vec q(int k) const {
    const auto bytes = load_as<Isa, typename Isa::Bits>(lines + k / 4 * kLine);
    if constexpr (F == Folding::e4m3) {
      const auto two = e4m3_as_halves<Isa>((k % 2 == 0 ? bytes << 8 : bytes) & 0xFF00FF00U);
      return Isa::widen_halves(k % 4 < 2 ? two & 0xFFFFU : two >> 16);
    } else {
      return Isa::byte_to_float(reinterpret_cast<typename Isa::Bytes>(bytes), k % 4);
    }
  }
  TILEMUL_INLINE Vec scales() const { return load_as<Isa, Vec>(lines + 4 * kLine); }
  TILEMUL_INLINE Vec offsets() const { return load_as<Isa, Vec>(lines + 5 * kLine); }
  TILEMUL_INLINE Vec weight(int k) const { return fold(q(k), scales(), offsets()); }

  TILEMUL_INLINE static Vec fold(Vec q, Vec scales, Vec offsets) {
    if constexpr (F == Folding::e4m3) return q * scales;
    if constexpr (F == Folding::zero) return (q + offsets) * scales;
    return Isa::fma(q, scales, offsets);
  }

  const std::byte* lines;
};

template <class Isa, class Definition>
struct ToScaledBytes {
  static constexpr formats::Format kFormat = Definition::kFormat;
  static constexpr Folding kFolding = folding_of(kFormat);
  using Form = ScaledBytes<Isa, kFolding>;
  static constexpr std::int64_t kSliceLines = Form::kSliceLines;
  // A scale from a side array could underflow if it made up for the size of q, and that would pass
  // unseen. So the weights are left too large, and the frame mends what overflows.
  static constexpr float kExcess = kFormat.has_side_arrays() ? kOfTopByte : 1;
  static constexpr float kOfScales =
      kExcess * (kFolding == Folding::e4m3 ? kOfE4m3AsHalf : 1 / kOfTopByte);

  TILEMUL_INLINE static void store(const auto& block, int slice, std::byte* line) {
    TILEMUL_UNROLL for (int turn = 0; turn < kSteps; ++turn) {
      const int step = step_in_turn(turn, kSteps);
      store_as<Isa>(line + (step / 4 * Form::kLines + step % 4) * kLine,
                    block.template weights<0>(slice * kSlice + 4 * step));
    }
    TILEMUL_UNROLL for (int half = 0; half < 2; ++half, line += Form::kLines * kLine) {
      const int group = (slice * kSlice + half * Form::kDepth) / kFormat.group;
      auto offset = Isa::broadcast(-0.0F);  // which keeps the sign of a zero
      if constexpr (kFolding == Folding::zero) {
        offset = block.less_zero(group) * kOfTopByte;
      } else if constexpr (kFormat.has_offsets) {
        offset = block.offset(group);
      }
      store_as<Isa>(line + 4 * kLine, block.scale(group) * kOfScales);
      store_as<Isa>(line + 5 * kLine, offset);
    }
  }
};

// Calls body(bytes, to) for each vector of each 16 values of k. `to` is its part of their first
// line, in panels that have this many lines for a slice and follow each other.
template <class Form, std::int64_t SliceLines, class Body>
TILEMUL_INLINE void fold_panels(const Codes from, std::int64_t panels, std::int64_t slices,
                                std::byte* to, const Body& body) {
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    const std::byte* lines = from.data + panel * Form::kPanelBytes;
    for (std::int64_t k = 0; k < slices * kSlice; k += Form::kDepth) {
      for (std::int64_t offset = 0; offset < kLine; offset += sizeof(typename Form::Vec)) {
        body(Form{lines + offset}, to + offset);
      }
      lines += Form::kLines * kLine;
      to += SliceLines * Form::kDepth / kSlice * kLine;
    }
  }
}

template <class Isa, Folding F>
void fold_to_f32(const Codes& from, std::int64_t panels, std::int64_t slices,
                 std::byte* __restrict to) {
  using Form = ScaledBytes<Isa, F>;
  fold_panels<Form, kF32SliceLines>(from, panels, slices, to,
                                    [](Form bytes, std::byte* line) TILEMUL_LAMBDA {
                                      TILEMUL_UNROLL for (int k = 0; k < Form::kDepth; ++k)
                                          store_as<Isa>(line + k * kLine, bytes.weight(k));
                                    });
}

// It rounds by adding half a place, which would carry through the payload of some NaNs.
template <class Isa, Folding F>
void fold_to_bf16(const Codes& from, std::int64_t panels, std::int64_t slices,
                  std::byte* __restrict to) {
  using Form = ScaledBytes<Isa, F>;
  const auto fold = [](Form bytes, std::byte* line) TILEMUL_LAMBDA {
    const auto scales = cpu::kernels::with_canonical_nan<Isa>(bytes.scales());
    const auto offsets = cpu::kernels::with_canonical_nan<Isa>(bytes.offsets());
    const auto rounded = [&](int k) TILEMUL_LAMBDA {
      const auto weight = Form::fold(bytes.q(k), scales, offsets);
      return reinterpret_cast<typename Isa::Bits>(weight) + 0x8000U;
    };
    TILEMUL_UNROLL for (int k = 0; k < Form::kDepth; k += 2) {
      store_as<Isa>(line + k / 2 * kLine, (rounded(k + 1) & 0xFFFF0000U) | rounded(k) >> 16);
    }
  };
  fold_panels<Form, kBf16SliceLines>(from, panels, slices, to, fold);
}

// As an outer kernel does, it sums the chunk from zero in the order of k.
template <class Isa, Folding F, int Rows, int Panels>
TILEMUL_INLINE void folding_tile(const Strip& strip, std::int64_t panel) {
  using Form = ScaledBytes<Isa, F>;
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  typename Isa::Vec dots[Rows][kVectors] = {};
  const std::byte* lines = strip.b.data + panel * Form::kPanelBytes;
  // Enough requests for weights of a byte each.
  SpreadRequests<Isa, Panels, 5> requests(strip.ahead, panel,
                                          strip.slices * (kSlice / Form::kDepth));
  for (const std::byte *a = strip.a, *end = a + strip.slices * kSlice * sizeof(float); a != end;
       a += Form::kDepth * sizeof(float), lines += Form::kLines * kLine) {
    requests.make();
    TILEMUL_UNROLL for (int k = 0; k < Form::kDepth; ++k) {
      multiply_outer<Isa>(
          dots, false,
          [&](int r) TILEMUL_LAMBDA { return a + r * strip.a_row_stride + k * sizeof(float); },
          [&](int v) TILEMUL_LAMBDA {
            return Form{lines + v / kPerPanel<Isa> * Form::kPanelBytes +
                        v % kPerPanel<Isa> * Isa::kLanes * 4}
                .weight(k);
          });
    }
  }
  TileSums<Isa, Rows, kVectors> sums(strip, 0, panel * kPanel);
  TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
    TILEMUL_UNROLL for (int v = 0; v < kVectors; ++v) sums.values[r][v] += dots[r][v];
  }
  sums.store();
}

template <class Isa, Folding F, int Rows, int Panels>
void folding_strip(Strip& given) {
  const Strip strip = given;  // the stores cannot alias this
  std::int64_t panel = 0;
  for (; panel + Panels <= strip.panels; panel += Panels)
    folding_tile<Isa, F, Rows, Panels>(strip, panel);
  if constexpr (Panels > 1) {
    for (; panel < strip.panels; ++panel) folding_tile<Isa, F, Rows, 1>(strip, panel);
  }
}

}  // namespace tilemul::cpu::quantized::kernels
