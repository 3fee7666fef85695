#include "gpu/mx_operand.hpp"

namespace tilemul::gpu {
namespace {

namespace mx = formats::mx;

// Each layout is linear in the digits of a row and of a block, so a few addresses give its strides.
MxOperand describe_in_place(const mx::Matrix& matrix) {
  std::byte* codes = matrix.codes_at(0, 0);
  std::byte* scales = matrix.scale_row(0);
  const auto code_step = [&](int row) { return matrix.codes_at(row, 0) - codes; };
  const auto scale_step = [&](int row) { return matrix.scale_row(row) - scales; };
  return {.codes = codes,
          .scales = scales,
          .code_row_strides = {code_step(1), code_step(16)},
          .code_block_stride = matrix.block_stride(),
          .scale_row_strides = {scale_step(1), scale_step(16), scale_step(32), scale_step(128)},
          .scale_block_strides = {matrix.scale_offset(1), matrix.scale_offset(4),
                                  matrix.scale_offset(8)},
          .is_in_halves = mx::order_of(matrix.layout) == mx::Order::halves};
}

MxOperand describe_packed(std::byte* data, std::int64_t blocks) {
  constexpr std::int64_t kGroup = kPackedMxGroup;
  const std::int64_t group = kGroup * blocks * (mx::kCodeBytes + 1);
  return {.codes = data,
          .scales = data + kGroup * blocks * mx::kCodeBytes,
          .code_row_strides = {mx::kCodeBytes, group},
          .code_block_stride = kGroup * mx::kCodeBytes,
          .scale_row_strides = {1, group, 2 * group, 8 * group},
          .scale_block_strides = {kGroup, 4 * kGroup, 8 * kGroup}};
}

}  // namespace

MxOperand describe_mx(const formats::QuantizedMatrix& matrix, std::int64_t k, const Slice& slice,
                      std::int64_t core::Offsets::*codes, std::int64_t core::Offsets::*scales) {
  MxOperand operand = matrix.layout == formats::Layout::packed
                          ? describe_packed(matrix.data, k / mx::kBlock)
                          : describe_in_place({matrix});
  if (!has_scales_apart(matrix.layout)) scales = codes;
  operand.codes += slice.start.*codes;
  operand.scales += slice.start.*scales;
  auto low_bits = reinterpret_cast<std::intptr_t>(operand.codes) | operand.code_row_strides[0] |
                  operand.code_row_strides[1] | operand.code_block_stride;
  for (int i = 0; i < kBatchAxes; ++i) {
    operand.code_batch_strides[i] = slice.strides[i].*codes;
    operand.scale_batch_strides[i] = slice.strides[i].*scales;
    low_bits |= operand.code_batch_strides[i];
  }
  operand.is_wide = low_bits % 16 == 0;
  return operand;
}

}  // namespace tilemul::gpu
