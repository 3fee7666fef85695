// Builds the tables that all formats share on an instruction set.
#pragma once

#include <array>
#include <utility>

#include "cpu/kernels/quantized/folded.hpp"
#include "cpu/kernels/quantized/int8_panel_by_lane.hpp"
#include "cpu/kernels/quantized/rounding.hpp"

namespace tilemul::cpu::quantized::kernels {

// Those that some format has.
inline constexpr std::array kKinds{
    Kind{},
    Kind{.counts_in_scales = true},
    Kind{.is_wide = true},
    Kind{.has_offsets = true},
    Kind{.group = 16},
    Kind{.group = 16, .has_offsets = true},
    Kind{.has_long_scales = true},
    Kind{.is_wide = true, .has_long_scales = true},
    Kind{.has_offsets = true, .has_long_scales = true},
    Kind{.has_offsets = true, .is_wide = true, .has_long_scales = true},
    Kind{.group = 16, .has_long_scales = true},
    Kind{.group = 16, .has_offsets = true, .has_long_scales = true},
    Kind{.group = 16, .has_offsets = true, .is_wide = true, .has_long_scales = true}};

template <class Isa>
constexpr bool has_panel_kernel(Kind kind) {
  bool found = false;
  for (const Kind listed : kKinds) found = found || as_seen_by<Isa>(listed) == kind;
  return found;
}

template <class Isa>
bool rescale(Sums sums, std::int64_t rows, std::int64_t columns, float factor) {
  using Bits = typename Isa::Bits;
  Bits seen{};
  for (std::int64_t r = 0; r < rows; ++r) {
    float* row = sums.data + r * sums.stride;
    for (float* panel = row; panel < row + columns; panel += kPanel) {
      TILEMUL_UNROLL for (int c = 0; c < kPanel; c += Isa::kLanes) {
        const auto value = load_floats<Isa>(panel + c);
        store_floats<Isa>(panel + c, value * factor);
        seen |= reinterpret_cast<Bits>(value * 0.0F);  // NaN, or a zero, which sets only the sign
      }
    }
  }
  return !Isa::any_nan(reinterpret_cast<typename Isa::Vec>(seen));
}

template <class Isa>
double spin_multiply_adds(std::int64_t rounds) {
  constexpr int kChains = 12;
  using Bytes = typename Isa::Bytes;
  typename Isa::Bits sums[kChains] = {};
  auto factor = Isa::broadcast(0.37F);
  for (std::int64_t round = 0; round < rounds; ++round) {
    TILEMUL_UNROLL for (auto& sum : sums) {
      Isa::keep_in_register(factor);
      const auto bytes = reinterpret_cast<Bytes>(factor);
      if constexpr (MultipliesMatrices<Isa>) {
        Isa::multiply_matrices(sum, bytes, bytes);
      } else {
        sum = Isa::multiply_bytes(sum, bytes, bytes);
      }
    }
  }
  constexpr int kProducts = (MultipliesMatrices<Isa> ? 2 : 1) * sizeof(Bytes);
  return 2.0 * kChains * kProducts * static_cast<double>(rounds);
}

template <class Isa, Kind K>
constexpr Kernel int8_panel_kernel() {
  constexpr TileSize kSize = Isa::kInt8PanelTile;
  if constexpr (MultipliesByLane<Isa>) {
    return {Family::int8_panel, kSize.rows, kSize.panels * kPanel,
            on_decoded(int8_panel_strip_by_lane<Isa, K, kSize.rows>), K};
  } else {
    return {Family::int8_panel, kSize.rows, kSize.panels * kPanel,
            on_decoded(int8_panel_strip<Isa, K, kSize.rows, kSize.panels>), K};
  }
}

// An array of make(i) for each constant i() below Count.
template <std::size_t Count, class Make>
constexpr auto list_of(const Make& make) {
  return [&]<std::size_t... I>(std::index_sequence<I...> /*indexes*/) {
    return std::array<Kernel, Count>{make(std::integral_constant<int, I>{})...};
  }
  (std::make_index_sequence<Count>{});
}

template <std::size_t First, std::size_t Second>
constexpr auto joined(const std::array<Kernel, First>& first,
                      const std::array<Kernel, Second>& second) {
  return list_of<First + Second>(
      [&](std::size_t i) { return i < First ? first[i] : second[i - First]; });
}

// What stands for the largest outer kernel.
template <class Isa>
constexpr Kernel outer_kernels_as(Family family) {
  return {family, std::size(Isa::kOuterPanels), std::end(Isa::kOuterPanels)[-1] * int{kPanel}, {}};
}

template <class Isa, Folding F>
inline constexpr auto kFoldingKernels =
    joined(list_of<std::size(Isa::kF32DirectPanels)>([](auto i) {
             constexpr int kPanels = Isa::kF32DirectPanels[i()];
             return Kernel{Family::f32_direct, i() + 1, kPanels * kPanel,
                           on_decoded(folding_strip<Isa, F, i() + 1, kPanels>)};
           }),
           std::array{outer_kernels_as<Isa>(Family::f32_panel)});

template <class Isa>
inline constexpr auto kInt8PanelKernels = list_of<kKinds.size()>([](auto i) {
  return int8_panel_kernel<Isa, as_seen_by<Isa>(kKinds[i()])>();
});

template <class Isa, Folding F>
inline constexpr Folder kFolder{kFoldingKernels<Isa, F>, fold_to_f32<Isa, F>};

template <DecodesWeights Isa>
constexpr F32Routines f32_routines() {
  using enum Folding;
  return {.folders = {kFolder<Isa, offset>, kFolder<Isa, zero>, kFolder<Isa, e4m3>},
          .widen_side = side_wideners<Isa>(),
          .rescale = rescale<Isa>};
}

template <MultipliesBytes Isa>
constexpr Int8Routines int8_routines() {
  return {.kernels = kInt8PanelKernels<Isa>,
          .round = round_a<Isa, ToInt8<Isa>>,
          .spin_multiply_adds = spin_multiply_adds<Isa>};
}

}  // namespace tilemul::cpu::quantized::kernels
