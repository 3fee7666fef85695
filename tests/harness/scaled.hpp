// The formats with side arrays, decoded from their descriptions in f64. As in numbers.hpp, nothing
// here is shared with src/formats.
#pragma once

#include "harness/layout.hpp"

#include <array>
#include <optional>
#include <string>

namespace tilemul::test {

inline constexpr std::array kScaledTypes = {DType::int4, DType::int8, DType::fp8, DType::nvfp4};

// In a type of one byte, its values are the bytes.
struct Side : Array {
  Layout layout = {};
};

// Weights of the shape [..., N, K].
struct ScaledArray {
  Shape byte_shape() const;

  DType type;
  Shape shape;
  std::vector<std::uint8_t> codes = {};
  std::int64_t group = 0;
  std::int64_t rows = 1;
  Side scales = {};
  std::optional<Side> modifiers = {};  // the zero points, or NVFP4's tensor scale
};

struct ScaledKind {
  DType type;
  std::int64_t group;
  bool has_modifiers;
};

// One for each set of kernels.
inline constexpr std::array<ScaledKind, 8> kScaledKinds{{{DType::int4, 128, false},
                                                         {DType::int4, 32, true},
                                                         {DType::int4, 16, true},
                                                         {DType::int8, 0, false},
                                                         {DType::int8, 96, true},
                                                         {DType::int8, 48, false},
                                                         {DType::fp8, 128, false},
                                                         {DType::nvfp4, 16, true}}};

// Random finite codes, with dense side arrays of any type and a scale for each row. Whole ones make
// every weight of integers an integer.
ScaledArray random_scaled(Random& random, ScaledKind kind, const Shape& shape, bool whole = false);

// With any group, and side arrays that may broadcast or be shared by rows.
ScaledArray any_scaled(Random& random, DType type, const Shape& shape, bool whole,
                       bool may_share_rows);

Array exact_values(const ScaledArray& weights);
std::string describe(const ScaledArray& weights);

}  // namespace tilemul::test
