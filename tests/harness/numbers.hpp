// The three float types, worked out from their definitions in f64. Nothing here is shared with
// src/formats, so that a mistake there cannot hide itself.
#pragma once

#include <tilemul/tilemul.hpp>

#include <array>
#include <cstdint>
#include <limits>

namespace tilemul::test {

inline constexpr std::array kTypes = {DType::f32, DType::f16, DType::bf16};
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

const char* name_of(DType type);
std::int64_t size_of(DType type);

double decode(DType type, std::uint32_t bits);

// Rounds to nearest, ties to even.
std::uint32_t encode(DType type, double value);
double round_to(DType type, double value);

}  // namespace tilemul::test
