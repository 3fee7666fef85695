#include "cpu/rounding.hpp"

#include <algorithm>
#include <array>

#include "core/buffer.hpp"
#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

constexpr std::int64_t kLength = 256;  // of a piece, whose other side is a panel
constexpr std::int64_t kBf16 = size_of(Type::bf16);

}  // namespace

void round_to_bf16(const InstructionSet& isa, const Matrix& from, std::int64_t rows,
                   std::int64_t columns, std::byte* to, std::int64_t stride) {
  alignas(core::kCacheLine) std::array<float, kPanel * kLength> floats;
  const Panels piece{reinterpret_cast<std::byte*>(floats.data()), kLength * sizeof(float),
                     kPanel * sizeof(float)};
  const Matrix rounded{to, Type::bf16, stride, kBf16};
  for (std::int64_t row = 0; row < rows; row += kPanel) {
    for (std::int64_t column = 0; column < columns; column += kLength) {
      const std::int64_t height = std::min(kPanel, rows - row);
      const std::int64_t width = std::min(kLength, columns - column);
      isa.widen(from.from(row, column), height, width, piece);
      isa.finish({floats.data(), kLength}, height, core::round_up(width, kPanel),
                 {.y = rounded.from(row, column),
                  .bias = {},
                  .alpha = 1,
                  .beta = 0,
                  .activation = core::Activation::none});
    }
  }
}

void round_to_pairs(const InstructionSet& isa, const Matrix& from, std::int64_t depth,
                    std::int64_t columns, const Panels& to) {
  alignas(core::kCacheLine) std::array<std::byte, kPanel * kLength * kBf16> rounded;
  const Matrix piece{rounded.data(), Type::bf16, kBf16, kLength * kBf16};
  for (std::int64_t column = 0; column < columns; column += kPanel) {
    for (std::int64_t k = 0; k < depth; k += kLength) {
      const std::int64_t width = std::min(kPanel, columns - column);
      const std::int64_t length = std::min(kLength, depth - k);
      round_to_bf16(isa, from.from(k, column).transposed(), width, length, piece.data,
                    piece.column_stride);
      std::byte* steps = to.data + column / kPanel * to.panel_stride + k / 2 * to.row_stride;
      isa.copy_as_pairs(piece, length, width, {steps, to.row_stride, to.panel_stride});
    }
  }
}

}  // namespace tilemul::cpu
