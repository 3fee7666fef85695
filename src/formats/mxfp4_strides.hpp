// MXFP4's layouts as strides, which is how GPUs read them all with one kernel. Each layout is
// linear in the digits of a row and of a block, so a few addresses give its strides.
#pragma once

#include <array>

#include "formats/mxfp4_layout.hpp"

namespace tilemul::formats::mx {

// As a GPU packs them, each 16 rows have their codes in AITER's order, and then their scales, block
// by block. Neighbouring threads read both from consecutive addresses.
inline constexpr std::int64_t kGpuPackedRows = 16;

struct Strides {
  std::int64_t of_row(std::int64_t row) const {
    return row % 16 * rows[0] + row / 16 % 2 * rows[1] + row / 32 % 4 * rows[2] +
           row / 128 * rows[3];
  }
  std::int64_t of_block(std::int64_t block) const {
    return block % 4 * blocks[0] + block / 4 % 2 * blocks[1] + block / 8 * blocks[2];
  }

  std::byte* first;
  std::array<std::int64_t, 4> rows;    // of 1, 16, 32 and 128
  std::array<std::int64_t, 3> blocks;  // of 1, 4 and 8
};

struct StridedMatrix {
  Strides codes;
  Strides scales;
  Order order;
};

inline StridedMatrix as_strides(const QuantizedMatrix& weights, std::int64_t k) {
  const auto even = [](std::byte* first, std::int64_t row, std::int64_t group, std::int64_t block) {
    return Strides{first, {row, group, 2 * group, 8 * group}, {block, 4 * block, 8 * block}};
  };
  if (weights.layout == Layout::packed) {
    const std::int64_t blocks = kGpuPackedRows * (k / kBlock);
    const std::int64_t group = blocks * (kCodeBytes + 1);
    return {even(weights.data, kCodeBytes, group, kGpuPackedRows * kCodeBytes),
            even(weights.data + blocks * kCodeBytes, 1, group, kGpuPackedRows), Order::pairs};
  }
  const Matrix matrix{weights};
  std::byte* codes = matrix.codes_at(0, 0);
  std::byte* scales = matrix.scale_row(0);
  const auto code_step = [&](int row) { return matrix.codes_at(row, 0) - codes; };
  const auto scale_step = [&](int row) { return matrix.scale_row(row) - scales; };
  return {even(codes, code_step(1), code_step(16), matrix.block_stride()),
          {scales,
           {scale_step(1), scale_step(16), scale_step(32), scale_step(128)},
           {matrix.scale_offset(1), matrix.scale_offset(4), matrix.scale_offset(8)}},
          order_of(matrix.layout)};
}

}  // namespace tilemul::formats::mx
