// Builds an instruction set's table for MXFP4 from its tile sizes.
#pragma once

#include <array>
#include <utility>

#include "cpu/kernels/mx/decoded.hpp"
#include "cpu/kernels/mx/decoded_lanes.hpp"
#include "cpu/kernels/mx/direct.hpp"
#include "cpu/kernels/mx/dot.hpp"
#include "cpu/kernels/mx/quantize.hpp"
#include "cpu/kernels/mx/widened.hpp"

namespace tilemul::cpu::mx::kernels {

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
      if constexpr (kMultipliesMatrices<Isa>) {
        Isa::multiply_matrices(sum, bytes, bytes);
      } else {
        sum = Isa::multiply_bytes(sum, bytes, bytes);
      }
    }
  }
  constexpr int kProducts = (kMultipliesMatrices<Isa> ? 2 : 1) * sizeof(Bytes);
  return 2.0 * kChains * kProducts * static_cast<double>(rounds);
}

template <class Isa>
constexpr Kernel decoded_kernel_of() {
  constexpr TileSize kSize = Isa::kMxDecoded;
  if constexpr (kByLane<Isa>) {
    constexpr auto kRun = decoded_strip_by_lane<Isa, kSize.rows>;
    return {Family::decoded, kSize.rows, kSize.panels * kPanel, {kRun, kRun, kRun}};
  } else {
    return decoded_kernel<Isa, kSize.rows, kSize.panels>();
  }
}

template <class Isa, Source S>
constexpr Routines::Expand decoder_of() {
  if constexpr (kByLane<Isa>) {
    return decode_for_lanes<Isa, S>;
  } else {
    return decode_panels<Isa, S>;
  }
}

// Entry i of kMxFloatPanels and kMxIntegerPanels is the width of the tile with i + 1 rows. More
// rows than these have are better served by expanding the weights into cache.
template <class Isa, class IntegerIsa, std::size_t... F, std::size_t... I, std::size_t... W,
          std::size_t... D>
constexpr auto list_kernels(std::index_sequence<F...> /*floats*/,
                            std::index_sequence<I...> /*integers*/,
                            std::index_sequence<W...> /*widened*/,
                            std::index_sequence<D...> /*dots*/) {
  return std::array{
      direct_kernel<Isa, Family::floats, F + 1, Isa::kMxFloatPanels[F]>()...,
      direct_kernel<IntegerIsa, Family::integer, I + 1, IntegerIsa::kMxIntegerPanels[I]>()...,
      widened_kernel<Isa, W + 1, Isa::kMxWidened.panels>()..., dot_kernel<IntegerIsa, D + 1>()...,
      decoded_kernel_of<IntegerIsa>()};
}

template <class Isa, class IntegerIsa>
inline constexpr auto kKernels = list_kernels<Isa, IntegerIsa>(
    std::make_index_sequence<std::size(Isa::kMxFloatPanels)>{},
    std::make_index_sequence<std::size(IntegerIsa::kMxIntegerPanels)>{},
    std::make_index_sequence<Isa::kMxWidened.rows>{},
    std::make_index_sequence<IntegerIsa::kMxDotRows>{});

// With multiplies by lane, a second pass takes 10 to 35% more vector operations than expanding.
template <class Isa>
inline constexpr int kPassesOverPacked = kByLane<Isa> ? 1 : 2;

// Tables that differ only in how they multiply bytes share all their other code.
template <class Isa, class IntegerIsa = Isa>
inline constexpr Routines kRoutines{
    .kernels = kKernels<Isa, IntegerIsa>,
    .packed_passes = kPassesOverPacked<Isa>,
    .decode = {decoder_of<IntegerIsa, Source::packed>(), decoder_of<IntegerIsa, Source::rows>(),
               decoder_of<IntegerIsa, Source::gguf>()},
    .widen = {widen_panels<Isa, Source::packed>, widen_panels<Isa, Source::rows>,
              widen_panels<Isa, Source::gguf>},
    .split_pairs = Quantizer<Isa>::split_pairs,
    .quantize_a = Quantizer<IntegerIsa>::quantize_a,
    .arrange_for_dot = arrange_for_dot<Isa>,
    .quantize = Quantizer<Isa>::quantize,
    .dequantize = Quantizer<Isa>::dequantize,
    .rescale = rescale<Isa>,
    .spin_multiply_adds = spin_multiply_adds<IntegerIsa>};

}  // namespace tilemul::cpu::mx::kernels
