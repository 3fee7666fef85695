// Recomputes the sums that are not finite, by the scalar definition in f64.
//
// That keeps every test for extreme scales out of the kernels. Whether an element is recomputed
// depends on its own row and column alone, so its bits stay independent of the rest.
#pragma once

#include <cstdint>

#include "cpu/block.hpp"

namespace tilemul::cpu::quantized {

inline formats::QuantizedMatrix weights_of(const core::Problem& problem, const core::Offsets& at) {
  return problem.quantized->shifted(at.b, at.scales, at.modifiers);
}

// `sums` are those of the block, which starts on a panel.
void repair(const core::Problem& problem, const Block& block, Sums sums);

}  // namespace tilemul::cpu::quantized
