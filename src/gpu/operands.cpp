#include "gpu/operands.hpp"

#include <bit>
#include <cstdlib>

#include "core/integers.hpp"

namespace tilemul::gpu {

core::Matrix packed_matrix(std::byte* data, Type type, std::int64_t k) {
  const std::int64_t size = formats::size_of(type);
  return {data, type, size, core::round_up(k, kPackedMultiple) * size};
}

Operand describe_rows(const core::Matrix& matrix) {
  Operand operand;
  operand.data = matrix.data;
  operand.type = matrix.type;
  operand.row_stride = matrix.row_stride;
  operand.column_stride = matrix.column_stride;
  operand.lines_are_dense = matrix.rows_are_contiguous();
  return operand;
}

Operand describe_lines(const core::Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  Operand operand = describe_rows(matrix);
  if (matrix.rows_are_contiguous()) {
    // A line of one element counts as contiguous, but the other axis makes longer lines.
    operand.lines_are_rows = columns > 1 || rows == 1 || !matrix.columns_are_contiguous();
  } else if (matrix.columns_are_contiguous()) {
    operand.lines_are_rows = false;
    operand.lines_are_dense = true;
  } else {
    operand.lines_are_rows = std::abs(matrix.column_stride) <= std::abs(matrix.row_stride);
  }
  return operand;
}

Operand describe_a(const core::Problem& problem) {
  // A is quantised along K, so that is how it is read.
  return problem.quantized ? describe_rows(problem.a)
                           : describe_lines(problem.a, problem.m, problem.k);
}

Operand describe_b(const core::Problem& problem) {
  return problem.quantized ? Operand{}
                           : describe_lines(problem.b.transposed(), problem.n, problem.k);
}

int alignment_of(const Operand& operand, std::int64_t rows, std::int64_t columns,
                 const std::byte* address) {
  std::uint64_t bits = 16 | reinterpret_cast<std::uintptr_t>(address);
  const bool dense_rows = operand.lines_are_dense && operand.lines_are_rows;
  const bool dense_columns = operand.lines_are_dense && !operand.lines_are_rows;
  if (rows > 1 && !dense_columns) bits |= static_cast<std::uint64_t>(operand.row_stride);
  if (columns > 1 && !dense_rows) bits |= static_cast<std::uint64_t>(operand.column_stride);
  for (const std::int64_t stride : operand.batch_strides) {
    bits |= static_cast<std::uint64_t>(stride);
  }
  return 1 << std::countr_zero(bits);
}

// Tiles read 128 bytes of a line at a time, and twice as slowly if those straddle two cache lines.
std::int64_t copied_pitch(std::int64_t line_bytes) {
  return core::round_up(line_bytes, line_bytes > 128 ? 128 : 16);
}

// The multiplier is 2^shift / value rounded up. Its excess is under value <= 2^(shift - 31), too
// little to carry for any number under 2^31.
Divisor make_divisor(std::int64_t value) {
  const auto divisor = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<std::uint32_t>(31 + std::bit_width(divisor - 1));
  const std::uint64_t multiplier = ((std::uint64_t{1} << shift) + divisor - 1) / divisor;
  return {static_cast<std::uint32_t>(divisor), static_cast<std::uint32_t>(multiplier), shift};
}

}  // namespace tilemul::gpu
