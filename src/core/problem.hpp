// A call in canonical form. Flags, ranks and broadcasting have all become strides, so no planner
// or kernel knows of them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/types.hpp"
#include "formats/format.hpp"

namespace tilemul::core {

const char* name_of(Activation activation);
const char* name_of(QuantizeA mode);

// Bytes into each operand.
struct Offsets {
  std::int64_t a;
  std::int64_t b;
  std::int64_t y;
  std::int64_t bias;
  std::int64_t scales;  // these two are of b
  std::int64_t modifiers;
};

inline Offsets operator+(const Offsets& left, const Offsets& right) {
  return {left.a + right.a,       left.b + right.b,           left.y + right.y,
          left.bias + right.bias, left.scales + right.scales, left.modifiers + right.modifiers};
}

inline Offsets scaled(const Offsets& strides, std::int64_t factor) {
  return {strides.a * factor,    strides.b * factor,      strides.y * factor,
          strides.bias * factor, strides.scales * factor, strides.modifiers * factor};
}

struct BatchAxis {
  std::int64_t extent;  // at least 2
  Offsets strides;
};

// The batch axes that remain after merging, outermost first.
class Batch {
 public:
  Batch() {}  // NOLINT(modernize-use-equals-default): that would let `{}` clear every axis

  int rank() const { return rank_; }
  std::int64_t count() const { return count_; }
  const BatchAxis& axis(int index) const { return axes_[index]; }
  Offsets offsets(std::int64_t index) const;

  // Adds an inner axis, merged with the one before where the strides allow.
  void append(const BatchAxis& axis);
  void erase(int index);
  void swap_a_and_b();

 private:
  int rank_ = 0;
  std::int64_t count_ = 1;
  std::array<BatchAxis, 64> axes_;
};

// Where a row of the product is in a and in y.
struct RowPlace {
  std::int64_t a;
  std::int64_t y;
};

// For each matrix of the batch:
//
//     y[m, n] = activation(alpha * a[m, k] @ b[k, n] + beta * bias[m, n])
//
// The stride of an axis of extent 1 is the element size, so it counts as contiguous.
struct Problem {
  bool empty() const { return m == 0 || n == 0; }
  bool is_narrow() const { return narrow_columns > 0; }

  // Turns it into the same product written as y' = b' @ a'. Not for packed or quantised weights.
  void transpose();

  // Folds the batches that share b into m, and makes one column one row where it may.
  void canonicalize();
  void mark_unit_axes();

  RowPlace place_of(std::int64_t row) const {
    return row_map != nullptr ? row_map[row] : RowPlace{row, row};
  }

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Matrix a;
  Matrix b;
  Matrix y;
  Matrix bias;
  bool has_bias = false;
  bool b_is_packed = false;  // then b's strides are 0, and its layout is the backend's
  // Of weights that were packed as a few plain columns, and otherwise 0. They read like any others,
  // but the order of the sums must not depend on the rows of A. It stays if the product is
  // transposed.
  std::int64_t narrow_columns = 0;
  std::optional<formats::QuantizedMatrix> quantized;  // in place of b
  // With floats it is `none`, or `automatic` if one factor is bf16 and the other may be rounded to
  // it.
  QuantizeA quantize_a = QuantizeA::none;
  const RowPlace* row_map = nullptr;  // one expert's rows, which all have the same bias
  float alpha = 1;
  float beta = 1;
  Activation activation = Activation::none;
  bool flush_subnormals = false;  // allowed, not required
  Batch batch;

 private:
  void fold_batches_into_rows();
};

}  // namespace tilemul::core
