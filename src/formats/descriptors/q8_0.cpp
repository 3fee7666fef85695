#include "formats/descriptors/q8_0.hpp"

#include <cmath>

#include "formats/encoding.hpp"

namespace tilemul::formats::q8_0 {

void Definition::encode(const float* values, std::byte* block) {
  const BlockWriter writer(kFormat, block);
  const float scale = rounded_to_f16(std::abs(extreme_of(values, kFormat.block)) / 127);
  if (!std::isfinite(scale)) return;
  writer.set_half(0, scale);
  if (scale == 0) return;
  for (int first = 0; first < kFormat.block; first += 4) {
    // -128 is left out, since ggml's own kernels would overflow on it.
    const Quad q = nearest(load_quad(values + first) / scale, -127, 127);
    for (int i = 0; i < 4; ++i) writer.set_field(kCodes, first + i, static_cast<int>(q[i]));
  }
}

}  // namespace tilemul::formats::q8_0
