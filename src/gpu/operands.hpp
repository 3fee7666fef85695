// A Problem's matrices as the kernels see them.
#pragma once

#include "core/packed.hpp"
#include "core/problem.hpp"
#include "gpu/kernels/arguments.hpp"

namespace tilemul::gpu {

// [N, K], with each line padded to 16 bytes. Every kernel reads that at full speed.
inline constexpr std::int64_t kPackedMultiple = 8;  // of both K and N

// Packed weights of this depth, as a strided [K, N].
core::Matrix packed_matrix(std::byte* data, Type type, std::int64_t k);

// Lines follow the axis that is contiguous, or failing that the one with the shorter stride.
Operand describe_lines(const core::Matrix& matrix, std::int64_t rows, std::int64_t columns);

// Lines are rows, whatever the strides.
Operand describe_rows(const core::Matrix& matrix);

// As [M, K] and [N, K]. MXFP4 weights have a description of their own, and no lines.
Operand describe_a(const core::Problem& problem);
Operand describe_b(const core::Problem& problem);

// The alignment of an operand whose other fields are set, were it at `address`.
int alignment_of(const Operand& operand, std::int64_t rows, std::int64_t columns,
                 const std::byte* address);

struct LineCount {
  std::int64_t lines;
  std::int64_t bytes;  // of each
};
inline LineCount lines_of(const Operand& operand, std::int64_t rows, std::int64_t columns) {
  const std::int64_t size = formats::size_of(operand.type);
  return operand.lines_are_rows ? LineCount{rows, columns * size} : LineCount{columns, rows * size};
}

// From one line to the next in an aligned copy.
std::int64_t copied_pitch(std::int64_t line_bytes);

Divisor make_divisor(std::int64_t value);

}  // namespace tilemul::gpu
