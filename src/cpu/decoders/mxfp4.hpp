// MXFP4's scales reach beyond f32, so it has more of its own than a decoder. That is all in mxfp4/.
#pragma once

#include "cpu/decoders/mxfp4/dot.hpp"
#include "cpu/decoders/mxfp4/f32.hpp"
#include "cpu/decoders/mxfp4/rounding.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu::quantized::kernels {

template <class Isa>
struct F32Table<Isa, Mxfp4> {
  static constexpr auto kKernels = joined(
      list_of<std::size(Isa::kF32DirectPanels)>(
          [](auto i) { return scaled_direct_kernel<Isa, i() + 1>(); }),
      list_of<Isa::kF32PanelTile.rows>([](auto i) { return scaled_panel_kernel<Isa, i() + 1>(); }));
  static constexpr F32Decoding kDecoding{.kernels = kKernels,
                                         .decode = decodes<Isa, Mxfp4, ToScaledF32<Isa>>(),
                                         .interleave = interleave<Isa, Mxfp4>,
                                         .excess = Decoder<Mxfp4>::kExcess * kOfTopByte,
                                         .quantize = ToMxfp4<Isa>::quantize,
                                         .dequantize = dequantize_mxfp4<Isa>};
};

template <class Isa>
struct Int8Table<Isa, Mxfp4> {
  static constexpr auto kKernels = joined(
      int8_direct_kernels<Isa, Mxfp4>(),
      list_of<MultipliesMatrices<Isa> ? 0 : Isa::kInt8DotRows>([](auto i) {
        return Kernel{Family::int8_dot,
                      i() + 1,
                      kDotColumns,
                      {nullptr, dot_strip<Isa, false, i() + 1>, dot_strip<Isa, true, i() + 1>}};
      }));
  static constexpr Int8Decoding kDecoding = [] {
    Int8Decoding decoding = int8_decoding_with<Isa, Mxfp4>(kKernels);
    decoding.round_to_codes = round_a<Isa, ToMxfp4<Isa>>;
    decoding.arrange_for_dot = arrange_for_dot<Isa>;
    return decoding;
  }();
};

}  // namespace tilemul::cpu::quantized::kernels
