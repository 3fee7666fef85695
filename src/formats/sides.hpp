// Some formats keep only codes in their blocks. Beside those lie an array of scales, and perhaps
// one of modifiers. A weight is (value - zero point) * (scale * tensor scale), and the caller says
// how many share a scale.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/dtype.hpp"

namespace tilemul::formats {

enum class Modifier { absent, none, zeros, tensor_scale };

// What a format says of its side arrays.
struct Sides {
  Modifier modifier = Modifier::absent;  // which is for formats that have no side arrays
  bool has_e4m3_scales = false;          // and then only its own group
  int usual_zero = 0;                    // if the caller gives no zero points
  int code_of_zero = 0;                  // whose q is 0
};

// The first three are those of Type.
enum class SideType : std::int32_t { f32, f16, bf16, u8, e4m3, none };
inline constexpr int kSideTypeCount = 5;

constexpr std::int64_t size_of(SideType type) {
  if (type == SideType::none) return 0;
  return type >= SideType::u8 ? 1 : size_of(static_cast<Type>(type));
}

inline float load(SideType type, const std::byte* address) {
  if (type == SideType::u8) return static_cast<float>(*address);
  if (type == SideType::e4m3) return e4m3_to_float(static_cast<int>(*address));
  return load(static_cast<Type>(type), address);
}

// What the caller says of them. Counts and bytes are those of one row.
struct Grouping {
  constexpr std::int64_t scale_bytes() const { return scale_count * size_of(scales); }
  constexpr std::int64_t modifier_bytes() const { return modifier_count * size_of(modifiers); }
  constexpr std::int64_t bytes() const { return scale_bytes() + modifier_bytes(); }
  bool operator==(const Grouping&) const = default;

  std::int64_t group = 0;  // a multiple of 16; the last may be cut short
  std::int64_t scale_count = 0;
  std::int64_t modifier_count = 0;
  SideType scales = SideType::none;
  SideType modifiers = SideType::none;
};

// Strides are in bytes.
struct SideArray {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t group_stride;
};

}  // namespace tilemul::formats
