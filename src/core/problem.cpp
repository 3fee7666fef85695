#include "core/problem.hpp"

#include <algorithm>
#include <utility>

namespace tilemul::core {
namespace {

void mark_unit_axes_of(Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  if (rows == 1) matrix.row_stride = formats::size_of(matrix.type);
  if (columns == 1) matrix.column_stride = formats::size_of(matrix.type);
}

// Whether one step of `outer` is a whole walk along `inner`, so that the two are one axis.
bool continues(const Offsets& outer, const BatchAxis& inner) {
  const Offsets walk = scaled(inner.strides, inner.extent);
  return outer.a == walk.a && outer.b == walk.b && outer.y == walk.y && outer.bias == walk.bias &&
         outer.scales == walk.scales && outer.modifiers == walk.modifiers;
}

}  // namespace

const char* name_of(Activation activation) {
  constexpr std::array<const char*, kActivationCount> kNames = {
      "none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"};
  return kNames[static_cast<std::size_t>(activation)];
}

const char* name_of(QuantizeA mode) {
  constexpr std::array<const char*, kQuantizeACount> kNames = {"none", "int8", "mxfp4", "auto"};
  return kNames[static_cast<std::size_t>(mode)];
}

Offsets Batch::offsets(std::int64_t index) const {
  Offsets sum{};
  for (int i = rank_ - 1; i >= 0; --i) {
    std::int64_t position = index;
    if (i > 0) {
      position = index % axes_[i].extent;
      index /= axes_[i].extent;
    }
    sum = sum + scaled(axes_[i].strides, position);
  }
  return sum;
}

void Batch::append(const BatchAxis& axis) {
  if (axis.extent == 1) return;
  count_ *= axis.extent;
  if (rank_ > 0 && continues(axes_[rank_ - 1].strides, axis)) {
    axes_[rank_ - 1] = {axes_[rank_ - 1].extent * axis.extent, axis.strides};
  } else {
    axes_[rank_++] = axis;
  }
}

void Batch::erase(int index) {
  count_ /= axes_[index].extent;
  std::copy(axes_.begin() + index + 1, axes_.begin() + rank_, axes_.begin() + index);
  --rank_;
}

void Batch::swap_a_and_b() {
  for (int i = 0; i < rank_; ++i) std::swap(axes_[i].strides.a, axes_[i].strides.b);
}

void Problem::transpose() {
  std::swap(m, n);
  a = std::exchange(b, a.transposed()).transposed();
  y = y.transposed();
  bias = bias.transposed();
  batch.swap_a_and_b();
}

void Problem::fold_batches_into_rows() {
  for (int i = batch.rank() - 1; i >= 0; --i) {
    const BatchAxis axis = batch.axis(i);
    const BatchAxis rows{m, {a.row_stride, 0, y.row_stride, bias.row_stride, 0, 0}};
    if (axis.strides.b != 0 || axis.strides.scales != 0 || axis.strides.modifiers != 0) continue;
    if (m == 1 || continues(rows.strides, axis)) {
      a.row_stride = axis.strides.a;
      y.row_stride = axis.strides.y;
      bias.row_stride = axis.strides.bias;
    } else if (!continues(axis.strides, rows)) {
      continue;
    }
    m *= axis.extent;
    batch.erase(i);
  }
}

void Problem::canonicalize() {
  if (batch.rank() > 0) fold_batches_into_rows();
  if (n == 1 && !b_is_packed && !is_narrow() && !quantized) {
    transpose();
    fold_batches_into_rows();
  }
  mark_unit_axes();
}

void Problem::mark_unit_axes() {
  mark_unit_axes_of(a, m, k);
  mark_unit_axes_of(y, m, n);
  if (!b_is_packed) mark_unit_axes_of(b, k, n);
}

}  // namespace tilemul::core
