// MXFP4 by A as it is. A weight times its scale may lie beyond f32, so the two are not folded. A
// block is summed from zero, in the order of k, and one multiply-add by its scale takes it to the
// running sum.
#pragma once

#include "cpu/decoders/mxfp4/decoder.hpp"
#include "cpu/kernels/quantized/direct.hpp"

namespace tilemul::cpu::quantized::kernels {

// The four weights of a step as floats: q times 2^24. A set may have faster ways than by bytes:
//
//   look_up_floats(table, lanes)       for each lane, the entry that its lowest nibble names
//   look_up_bf16(low, high, codes)     the same for each byte, with bf16_to_float(result, i)
template <class Isa>
class FloatStep {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;

  static constexpr auto kValues = formats::mx::kDoubledValues;

  template <int Byte>
  static constexpr auto kBytesOfFloats = [] {
    std::array<std::int8_t, 16> bytes{};
    for (int code = 0; code < 16; ++code) {
      const auto bits = std::bit_cast<std::uint32_t>(kValues[code] * kOfTopByte);
      bytes[code] = static_cast<std::int8_t>(bits >> 8 * Byte);
    }
    return bytes;
  }();

  static constexpr bool kLooksUpFloats = requires(Vec table, Bits lanes) {
    Isa::look_up_floats(table, lanes);
  };

  TILEMUL_INLINE static auto decode(const auto& block, int step) {
    if constexpr (kLooksUpFloats) {
      return block.word(formats::mxfp4::kCodes.byte_of(4 * step));
    } else if constexpr (MultipliesByLane<Isa>) {
      return Isa::look_up_bf16(kTableOf<kBytesOfFloats<2>, 0>, kTableOf<kBytesOfFloats<3>, 0>,
                               Decoder<Mxfp4>::codes(block, 4 * step));
    } else {
      return block.template weights<0>(4 * step);
    }
  }

  template <std::size_t... Codes>
  TILEMUL_INLINE static Vec table_of_floats(std::index_sequence<Codes...> /*all*/) {
    constexpr Vec kTable{kValues[Codes] * kOfTopByte...};
    return kTable;
  }

 public:
  FloatStep() = default;
  TILEMUL_INLINE FloatStep(const auto& block, int step)
      : decoded_(decode(block, step)), step_(step) {}

  TILEMUL_INLINE Vec operator[](int i) const {
    if constexpr (kLooksUpFloats) {
      return Isa::look_up_floats(table_of_floats(std::make_index_sequence<16>{}),
                                 decoded_ >> (8 * i + step_ / 4 * 4));
    } else if constexpr (MultipliesByLane<Isa>) {
      return Isa::bf16_to_float(decoded_, i);
    } else {
      return Isa::byte_to_float(decoded_, i);
    }
  }

 private:
  decltype(decode(std::declval<Mxfp4Block<Isa, Source::packed>>(), 0)) decoded_;
  int step_;
};

// Four values of k, from `a` on, times weights_of(v, i). The chains of all the tile's vectors
// advance together, to hide their latency.
template <class Isa, int Rows, int Vectors, class WeightsOf>
TILEMUL_INLINE void multiply_step(typename Isa::Vec (&dots)[Rows][Vectors], bool first,
                                  const std::byte* a, std::int64_t a_stride,
                                  const WeightsOf& weights_of) {
  using Vec = typename Isa::Vec;
  if constexpr (MultipliesByLane<Isa>) {
    Vec x[Rows];
    load_rows<Isa>(x, a, a_stride);
    for_each_constant<4>([&](auto i) TILEMUL_LAMBDA {
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vec weights = weights_of(v, i());
        TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
          dots[r][v] = first && i() == 0
                           ? Isa::template multiply_lane<i()>(weights, x[r])
                           : Isa::template fma_by_lane<i()>(x[r], weights, dots[r][v]);
        }
      }
    });
  } else {
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      multiply_outer<Isa>(
          dots, first && i == 0,
          [&](int r) TILEMUL_LAMBDA { return a + r * a_stride + i * sizeof(float); },
          [&](int v) TILEMUL_LAMBDA { return weights_of(v, i); });
    }
  }
}

template <class Isa, int Rows, int Vectors, class ScalesOf>
TILEMUL_INLINE void add_block(typename Isa::Vec (&sums)[Rows][Vectors],
                              const typename Isa::Vec (&dots)[Rows][Vectors],
                              const ScalesOf& scales_of) {
  TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
    const auto scales = scales_of(v);
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] =
        Isa::fma(dots[r][v], scales, sums[r][v]);
  }
}

template <class Isa>
struct ScaledDirect {
  static constexpr std::int64_t kSliceBytes = kSlice * sizeof(float);

  template <int Rows, int Vectors, class Blocks>
  TILEMUL_INLINE static void add(typename Isa::Vec (&sums)[Rows][Vectors], const std::byte* a,
                                 std::int64_t a_stride, const Blocks& blocks, int /*slice*/) {
    typename Isa::Vec dots[Rows][Vectors];
    TILEMUL_UNROLL for (int step = 0; step < kSteps; ++step) {
      FloatStep<Isa> weights[Vectors];
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) weights[v] = {blocks[v], step};
      multiply_step<Isa>(dots, step == 0, a + 4 * step * sizeof(float), a_stride,
                         [&](int v, int i) TILEMUL_LAMBDA { return weights[v][i]; });
    }
    add_block<Isa>(sums, dots, [&](int v) TILEMUL_LAMBDA { return blocks[v].scale(0); });
  }
};

template <class Isa, int Rows>
constexpr Kernel scaled_direct_kernel() {
  constexpr int kPanels = Isa::kF32DirectPanels[Rows - 1];
  // By lane, the codes of a whole panel would take half of the registers. But with one row, two
  // chains of multiply-adds leave the units waiting.
  constexpr int kVectors = MultipliesByLane<Isa> && Rows > 1 ? 2 : kPanels * kPerPanel<Isa>;
  return {Family::f32_direct, Rows, kPanels * kPanel,
          direct_strips<Isa, Mxfp4, ScaledDirect<Isa>, Rows, kVectors>()};
}

// A block of a panel is a line for each k, and one of scales.
template <class Isa>
struct ToScaledF32 {
  static constexpr std::int64_t kSliceLines = kScaledF32SliceLines;

  TILEMUL_INLINE static void store(const auto& block, int /*slice*/, std::byte* line) {
    TILEMUL_UNROLL for (int step = 0; step < kSteps; ++step) {
      const FloatStep<Isa> weights(block, step);
      TILEMUL_UNROLL for (int i = 0; i < 4; ++i)
          store_as<Isa>(line + (4 * step + i) * kLine, weights[i]);
    }
    store_as<Isa>(line + kSlice * kLine, block.scale(0));
  }
};

template <class Isa, int Rows, int Panels>
void scaled_panel_strip(Strip& given) {
  using Vec = typename Isa::Vec;
  constexpr int kVectors = Panels * kPerPanel<Isa>;
  constexpr std::int64_t kPanelBytes = kChunkSlices * kScaledF32SliceLines * kLine;
  constexpr int kRequests = 3;  // for each block of a panel
  const Strip strip = given;    // the stores cannot alias this
  const std::int64_t rest = strip.panels % Panels;
  auto next_rows = reinterpret_cast<std::uintptr_t>(strip.a) + Rows * strip.a_row_stride;
  for (std::int64_t panel = rest; panel < strip.panels; panel += Panels) {
    TileSums<Isa, Rows, kVectors> sums(strip, 0, panel * kPanel);
    SpreadRequests<Isa, Panels, kRequests> requests(strip.ahead, panel, strip.slices);
    const std::byte* a = strip.a;
    const std::byte* b = strip.b.data + panel * kPanelBytes;
    const auto line_of = [&](int v, int index) TILEMUL_LAMBDA {
      return load_as<Isa, Vec>(b + v / kPerPanel<Isa> * kPanelBytes +
                               v % kPerPanel<Isa> * sizeof(Vec) + index * kLine);
    };
    for (std::int64_t slice = 0; slice < strip.slices; ++slice, b += kLine) {
      sums.keep_in_memory();
      requests.make();
      TILEMUL_UNROLL for (int i = 0; i < Panels * kRequests; ++i, next_rows += kLine)
          Prefetcher::fetch(next_rows);
      Vec dots[Rows][kVectors];
      const auto take_step = [&](bool first) TILEMUL_LAMBDA {
        multiply_step<Isa>(dots, first, a, strip.a_row_stride, line_of);
        a += 4 * sizeof(float);
        b += 4 * kLine;
      };
      take_step(true);
      // A longer loop is slower to fetch.
#pragma GCC unroll 1
      for (int step = 1; step < kSteps; ++step) take_step(false);
      add_block<Isa>(sums.values, dots, [&](int v) TILEMUL_LAMBDA { return line_of(v, 0); });
    }
    sums.store();
  }
  if constexpr (Panels > 1) {
    if (rest == 0) return;
    Strip narrow = strip;
    narrow.panels = rest;
    scaled_panel_strip<Isa, Rows, 1>(narrow);
  }
}

template <class Isa, int Rows>
constexpr Kernel scaled_panel_kernel() {
  constexpr int kPanels = Isa::kF32PanelTile.panels;
  return {Family::f32_panel, Rows, kPanels * kPanel,
          on_decoded(scaled_panel_strip<Isa, Rows, kPanels>)};
}

}  // namespace tilemul::cpu::quantized::kernels
