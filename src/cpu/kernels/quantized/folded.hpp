// For A as it is, each weight becomes scale * q + offset in f32. The product is then the one of
// dequantised weights, special values included, and many rows take the outer kernels of floats.
//
// Converting to f32 takes several times as long as decoding, so little is lost by doing it in a
// second step, from bytes in L1. That step is the same for all formats.
#pragma once

#include "cpu/kernels/quantized/decoder.hpp"

namespace tilemul::cpu::quantized::kernels {

// 16 values of k, which is the shortest group: four lines of q, one of scales and one of offsets.
template <class Isa>
struct ScaledBytes {
  using Vec = typename Isa::Vec;
  static constexpr int kDepth = 16;
  static constexpr int kLines = 6;
  static constexpr int kSliceLines = kSlice / kDepth * kLines;
  static constexpr std::int64_t kPanelBytes = kChunkSlices * kSliceLines * kLine;

  TILEMUL_INLINE Vec q(int k) const {
    return Isa::byte_to_float(load_as<Isa, typename Isa::Bytes>(lines + k / 4 * kLine), k % 4);
  }
  TILEMUL_INLINE Vec scales() const { return load_as<Isa, Vec>(lines + 4 * kLine); }
  TILEMUL_INLINE Vec offsets() const { return load_as<Isa, Vec>(lines + 5 * kLine); }
  TILEMUL_INLINE Vec weight(int k) const { return Isa::fma(q(k), scales(), offsets()); }

  const std::byte* lines;
};

template <class Isa, class Definition>
void decode_to_scaled_bytes(const Packed& from, std::int64_t panels, std::int64_t slices,
                            std::byte* to) {
  using Form = ScaledBytes<Isa>;
  static constexpr formats::Format kFormat = Definition::kFormat;
  decode_slices<Isa, Definition, Form::kSliceLines>(
      from, panels, slices, to, [](const auto& block, int slice, std::byte* line) TILEMUL_LAMBDA {
        // All is read before anything is stored, or what the halves share would be worked out
        // twice.
        typename Isa::Vec lines[2][Form::kLines];
        TILEMUL_UNROLL for (int half = 0; half < 2; ++half) {
          const int first = slice * kSlice + half * Form::kDepth;
          TILEMUL_UNROLL for (int step = 0; step < 4; ++step) {
            lines[half][step] =
                reinterpret_cast<typename Isa::Vec>(block.template weights<0>(first + 4 * step));
          }
          lines[half][4] = block.scale(first / kFormat.group) * (1 / kOfTopByte);
          lines[half][5] = Isa::broadcast(-0.0F);  // which keeps the sign of a zero
          if constexpr (kFormat.has_offsets) lines[half][5] = block.offset(first / kFormat.group);
        }
        TILEMUL_UNROLL for (int i = 0; i < Form::kSliceLines; ++i) {
          store_as<Isa>(line + i * kLine, lines[i / Form::kLines][i % Form::kLines]);
        }
      });
}

// Calls body(bytes, to) for each vector of each 16 values of k. `to` is its part of their first
// line, in panels that have this many lines for a slice and follow each other.
template <class Isa, std::int64_t SliceLines, class Body>
TILEMUL_INLINE void fold_panels(const Packed from, std::int64_t panels, std::int64_t slices,
                                std::byte* to, const Body& body) {
  using Form = ScaledBytes<Isa>;
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    const std::byte* lines = from.data + panel * Form::kPanelBytes;
    for (std::int64_t k = 0; k < slices * kSlice; k += Form::kDepth) {
      for (std::int64_t offset = 0; offset < kLine; offset += sizeof(typename Isa::Vec)) {
        body(Form{lines + offset}, to + offset);
      }
      lines += Form::kLines * kLine;
      to += SliceLines * Form::kDepth / kSlice * kLine;
    }
  }
}

template <class Isa>
void fold_to_f32(const Packed& from, std::int64_t panels, std::int64_t slices, std::byte* to) {
  using Form = ScaledBytes<Isa>;
  fold_panels<Isa, kF32SliceLines>(
      from, panels, slices, to, [](Form bytes, std::byte* line) TILEMUL_LAMBDA {
        TILEMUL_UNROLL for (int first = 0; first < Form::kDepth; first += 4) {
          typename Isa::Vec four[4];
          TILEMUL_UNROLL for (int i = 0; i < 4; ++i) four[i] = bytes.weight(first + i);
          TILEMUL_UNROLL for (int i = 0; i < 4; ++i)
              store_as<Isa>(line + (first + i) * kLine, four[i]);
        }
      });
}

// As an outer kernel does, it sums the chunk from zero in the order of k.
template <class Isa, int Rows, int Panels>
TILEMUL_INLINE void folding_tile(const Strip& strip, std::int64_t panel) {
  using Form = ScaledBytes<Isa>;
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  typename Isa::Vec dots[Rows][kVectors] = {};
  const std::byte* lines = strip.b.data + panel * Form::kPanelBytes;
  // Enough requests for weights of a byte each.
  constexpr int kRequests = Panels * 5;
  const auto share = static_cast<std::uint32_t>(strip.ahead_bytes / strip.panels);
  const auto requests =
      static_cast<std::uint32_t>(strip.slices * (kSlice / Form::kDepth) * kRequests);
  const std::uint32_t step = (Panels * share + requests - 1) / requests;
  std::uintptr_t ahead = strip.ahead + panel * share;
  for (const std::byte *a = strip.a, *end = a + strip.slices * kSlice * sizeof(float); a != end;
       a += Form::kDepth * sizeof(float), lines += Form::kLines * kLine) {
    TILEMUL_UNROLL for (int i = 0; i < kRequests; ++i, ahead += step)
        prefetch_stream<Isa>(ahead, 1);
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

template <class Isa, int Rows, int Panels>
void folding_strip(Strip& given) {
  const Strip strip = given;  // the stores cannot alias this
  std::int64_t panel = 0;
  for (; panel + Panels <= strip.panels; panel += Panels)
    folding_tile<Isa, Rows, Panels>(strip, panel);
  if constexpr (Panels > 1) {
    for (; panel < strip.panels; ++panel) folding_tile<Isa, Rows, 1>(strip, panel);
  }
}

}  // namespace tilemul::cpu::quantized::kernels
