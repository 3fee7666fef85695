// The way from one format's weights to one family of kernels.
#pragma once

#include <array>
#include <span>

#include "cpu/quantized/kernel.hpp"

namespace tilemul::cpu::quantized {

struct Route {
  // Whether the sums go to the set's outer kernels for floats.
  bool is_outer() const { return kernels[0].run == decltype(Kernel::run){}; }
  bool decodes() const { return decode[0] != nullptr; }

  std::span<const Kernel> kernels{};  // none if the set has no such route
  BySource<Decode> decode{};          // none if the kernels do that themselves
  Decode fold = nullptr;              // a second step, from bytes with their scales
  std::int64_t slice_lines = 0;       // of what those leave for the kernels
  Int8Form form{};
  float excess = 1;  // how much too large the sums are
};

// By family.
using Routes = std::array<Route, kFamilyCount>;

Routes routes_of(const InstructionSet& isa, const formats::Descriptor& format);

}  // namespace tilemul::cpu::quantized
