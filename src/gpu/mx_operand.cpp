#include "gpu/mx_operand.hpp"

namespace tilemul::gpu {

namespace mx = formats::mx;

MxOperand describe_mx(const formats::QuantizedMatrix& matrix, std::int64_t k, const Slice& slice,
                      std::int64_t core::Offsets::*codes, std::int64_t core::Offsets::*scales) {
  const auto [of_codes, of_scales, order] = mx::as_strides(matrix, k);
  MxOperand operand{.codes = of_codes.first,
                    .scales = of_scales.first,
                    .code_row_strides = {of_codes.rows[0], of_codes.rows[1]},
                    .code_block_stride = of_codes.blocks[0],
                    .is_in_halves = order == mx::Order::halves};
  std::ranges::copy(of_scales.rows, operand.scale_row_strides);
  std::ranges::copy(of_scales.blocks, operand.scale_block_strides);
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
