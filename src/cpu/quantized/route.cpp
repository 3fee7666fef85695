#include "cpu/quantized/route.hpp"

#include <algorithm>

namespace tilemul::cpu::quantized {
namespace {

std::span<const Kernel> of_family(std::span<const Kernel> kernels, Family family) {
  const auto first = std::ranges::find(kernels, family, &Kernel::family);
  return {first, first + std::ranges::count(kernels, family, &Kernel::family)};
}

}  // namespace

Routes routes_of(const InstructionSet& isa, const formats::Descriptor& format) {
  using enum Family;
  const Routines& shared = *isa.quantized;
  const auto& [f32, int8] = shared.formats[format.index];
  Routes routes;
  const auto add = [&](Family family, std::span<const Kernel> among, Route route) {
    route.kernels = of_family(among, family);
    routes[static_cast<int>(family)] = route;
  };

  const auto folding = static_cast<int>(folding_of(format));
  if (f32.kernels.empty()) {
    const Folder& folder = shared.f32->folders[folding];
    add(f32_direct, folder.kernels,
        {.decode = f32.decode, .slice_lines = kByteSliceLines, .excess = f32.excess});
    add(f32_panel, folder.kernels,
        {.decode = f32.decode,
         .fold = folder.fold,
         .slice_lines = kF32SliceLines,
         .excess = f32.excess});
  } else {
    add(f32_direct, f32.kernels, {.excess = f32.excess});
    add(f32_panel, f32.kernels,
        {.decode = f32.decode, .slice_lines = kScaledF32SliceLines, .excess = f32.excess});
  }

  if (format.is_integer) {
    add(int8_direct, int8.kernels, {.form = int8.direct_form, .excess = int8.excess});
    add(int8_dot, int8.kernels, {.form = int8.direct_form, .excess = int8.excess});
    add(int8_panel, {std::ranges::find(shared.int8->kernels, int8.kind, &Kernel::kind), 1},
        {.decode = int8.decode,
         .slice_lines = kByteSliceLines,
         .form = int8.panel_form,
         .excess = int8.excess});
  }

  const Bf16Routines* bf16 = isa.quantized_bf16;
  if (bf16 != nullptr && format.is_exact_in_bf16) {
    add(bf16_direct, bf16->kernels, {.excess = f32.excess});
    add(bf16_panel, bf16->kernels,
        {.decode = bf16->decode, .slice_lines = kBf16SliceLines, .excess = f32.excess});
  } else if (bf16 != nullptr && bf16->folds[folding] != nullptr) {
    add(bf16_panel, bf16->kernels,
        {.decode = f32.decode,
         .fold = bf16->folds[folding],
         .slice_lines = kBf16SliceLines,
         .excess = f32.excess});
  }
  return routes;
}

}  // namespace tilemul::cpu::quantized
