// Builds the tables of one format on an instruction set, from its decoder.
#pragma once

#include "cpu/kernels/quantized/direct.hpp"
#include "cpu/kernels/quantized/table.hpp"

namespace tilemul::cpu::quantized::kernels {

template <class Isa, class Definition>
constexpr auto int8_direct_kernels() {
  constexpr std::size_t kWanted = Decoder<Definition>::kMostDirectRows;
  constexpr std::size_t kTallest = std::size(Isa::kInt8DirectPanels);
  // A set that adds only multiplies of matrices keeps the plainer set's.
  return list_of < MultipliesMatrices<Isa> ? 0
         : kWanted < kTallest
             ? kWanted
             : kTallest > ([](auto i) { return int8_direct_kernel<Isa, Definition, i() + 1>(); });
}

template <MultipliesBytes Isa, class Definition>
constexpr Int8Decoding int8_decoding_with(std::span<const Kernel> kernels) {
  constexpr Kind kKind = kind_of<Isa, Definition>();
  static_assert(has_panel_kernel<Isa>(kKind), "add this format's Kind to kKinds");
  Int8Decoding decoding{.kernels = kernels,
                        .decode = {},
                        .kind = kKind,
                        .direct_form = Int8Direct<Isa, Definition>::kForm,
                        .panel_form = Int8Panel<Isa, kKind>::kForm,
                        .excess = Decoder<Definition>::kExcess};
  if constexpr (MultipliesMatrices<Isa>) {
    decoding.decode = decodes<Isa, Definition, ToSquaresPanel<Isa, Definition>>();
  } else {
    decoding.decode = decodes<Isa, Definition, ToInt8Panel<Isa, Definition>>();
  }
  return decoding;
}

// A format with kernels of its own specialises these two.

template <class Isa, class Definition>
struct F32Table {
  static constexpr F32Decoding kDecoding{
      .kernels = {},
      .decode = decodes<Isa, Definition, ToScaledBytes<Isa, Definition>>(),
      .interleave = interleave<Isa, Definition>,
      .excess = Decoder<Definition>::kExcess * ToScaledBytes<Isa, Definition>::kExcess};
};

template <class Isa, class Definition>
struct Int8Table {
  static constexpr auto kKernels = int8_direct_kernels<Isa, Definition>();
  static constexpr Int8Decoding kDecoding = int8_decoding_with<Isa, Definition>(kKernels);
};

template <class Isa, class Definition>
requires(!Definition::kFormat.is_integer) struct Int8Table<Isa, Definition> {
  static constexpr Int8Decoding kDecoding{};
};

}  // namespace tilemul::cpu::quantized::kernels
