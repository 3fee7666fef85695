#include "formats/descriptors/q4_0.hpp"

#include <cmath>

#include "formats/encoding.hpp"

namespace tilemul::formats::q4_0 {
namespace {

constexpr Format kFormat = Definition::kFormat;

Quad codes_for(const float* values, float scale) {
  return nearest(load_quad(values) * reciprocal_or_zero(scale), kFormat.least, kFormat.most);
}

float squared_error(const float* values, float scale) {
  Quad sums{};
  for (const float* four = values; four != values + kFormat.block; four += 4) {
    const Quad error = load_quad(four) - scale * codes_for(four, scale);
    sums += error * error;
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

}  // namespace

// The usual scale puts the extreme value on -8. One that clips it a little, or falls short of it,
// often suits the other 31 better, so those are tried too.
void Definition::encode(const float* values, std::byte* block) {
  const BlockWriter writer(kFormat, block);
  const float extreme = extreme_of(values, kFormat.block);
  float scale = rounded_to_f16(extreme / -8);
  if (!std::isfinite(scale)) return;
  float least_error = squared_error(values, scale);
  for (const float steps : {-7.0F, -7.25F, -7.5F, -7.75F, -8.25F, -8.5F, -8.75F, -9.0F}) {
    const float other = rounded_to_f16(extreme / steps);
    if (const float error = squared_error(values, other); error < least_error) {
      least_error = error;
      scale = other;
    }
  }
  writer.set_half(0, scale);
  for (int first = 0; first < kFormat.block; first += 4) {
    const Quad q = codes_for(values + first, scale);
    for (int i = 0; i < 4; ++i) writer.set_field(kCodes, first + i, static_cast<int>(q[i]) + 8);
  }
}

}  // namespace tilemul::formats::q4_0
