// What the encoders share.
//
// An encoder first settles a block's scales as they will be stored, and then gives each value the
// nearest code. A block that cannot be held, since a value is not finite or its scale would not fit
// f16, becomes all NaN.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "formats/format.hpp"

namespace tilemul::formats {

using Quad = float __attribute__((vector_size(16)));

inline Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}

// The nearest integer from `least` to `most`, with ties to even.
template <class Floats>
Floats nearest(Floats x, float least, float most) {
  constexpr float kRounder = 0x1.8p23F;  // its last place is 1
  x = x > least ? x : Floats{} + least;
  x = x < most ? x : Floats{} + most;
  return x + kRounder - kRounder;
}

// What turns a value into steps of this scale.
template <class Floats>
Floats reciprocal_or_zero(Floats scale) {
  return scale != 0 ? 1 / scale : Floats{};
}

inline float rounded_to_f16(float value) {
  return f16_to_float(float_to_f16(value));
}

// The first value of the largest magnitude. As integers, NaN is above infinity.
inline float extreme_of(const float* values, int count) {
  const auto size = [](float value) { return std::bit_cast<std::int32_t>(value) & 0x7FFFFFFF; };
  std::int32_t largest = 0;
  for (int i = 0; i < count; ++i) largest = std::max(largest, size(values[i]));
  return *std::find_if(values, values + count, [&](float value) { return size(value) == largest; });
}

// Fills in a block that starts with an f16 scale.
class BlockWriter {
 public:
  // Until its scale is set, the block is all NaN.
  BlockWriter(const Format& format, std::byte* block) : block_(block) {
    std::memset(block, 0, format.block_bytes);
    set_half(0, std::numeric_limits<float>::quiet_NaN());
  }

  void set_half(int offset, float value) const { store(Type::f16, block_ + offset, value); }

  void set_field(BitField field, int i, int value) const {
    block_[field.byte_of(i)] |= static_cast<std::byte>((value & field.mask()) << field.shift_of(i));
  }

 private:
  std::byte* block_;
};

}  // namespace tilemul::formats
