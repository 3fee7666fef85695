// The plain types that a Problem shares with the kernels.
//
// Kernels take minutes to compile, so this is all that they include of core, and an edit to the
// checks or to a planner rebuilds none of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/dtype.hpp"

namespace tilemul::core {

using formats::Type;

enum class Activation : std::int32_t { none, relu, gelu, gelu_tanh, silu, sigmoid, tanh };
inline constexpr int kActivationCount = 7;

enum class QuantizeA : std::int32_t { none, int8, mxfp4, automatic };
inline constexpr int kQuantizeACount = 4;

// One matrix of an operand. Strides are in bytes.
struct Matrix {
  std::byte* data = nullptr;
  Type type = Type::f32;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  // The part that starts at this element, `offset` bytes further into the batch.
  Matrix from(std::int64_t row, std::int64_t column, std::int64_t offset = 0) const {
    return {data + (offset + row * row_stride + column * column_stride), type, row_stride,
            column_stride};
  }
  Matrix transposed() const { return {data, type, column_stride, row_stride}; }
  bool rows_are_contiguous() const { return column_stride == formats::size_of(type); }
  bool columns_are_contiguous() const { return row_stride == formats::size_of(type); }
};

}  // namespace tilemul::core
