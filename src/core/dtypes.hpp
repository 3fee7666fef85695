// What each tilemul_dtype is.
#pragma once

#include <tilemul/tilemul.h>

#include <cstdint>
#include <span>

#include "formats/format.hpp"

namespace tilemul::core {

// Sets of types, as masks.
enum class Accepts : unsigned {
  nothing = 0,
  floats = 1,
  quantized = 2,
  weights = floats | quantized,
  scales = 4,
  index = 8,
  bytes = 16,
  zeros = floats | bytes,
  e4m3 = 32,
};

struct DType {
  bool is_among(Accepts set) const {
    return (static_cast<unsigned>(role) & static_cast<unsigned>(set)) != 0;
  }

  const char* name = nullptr;
  Accepts role = Accepts::floats;
  std::int64_t stride_unit = 1;             // in bytes
  formats::Type type = formats::Type::f32;  // of floats
  formats::SideType side_type = formats::SideType::none;
  const formats::Descriptor* format = nullptr;  // of quantised weights
};

// By number.
extern constinit const std::span<const DType> kDTypes;

}  // namespace tilemul::core
