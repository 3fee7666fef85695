// Where the layouts of MXFP4 weights, [N, K], keep a block's 16 bytes of codes and its scale.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/format.hpp"
#include "formats/mxfp4.hpp"

namespace tilemul::formats::mx {

constexpr bool has_shuffled_scales(Layout layout) {
  return layout == Layout::aiter || layout == Layout::nvidia;
}

// Which elements byte j of a block holds, in its low and high nibble.
enum class Order {
  pairs,   // 2j and 2j + 1
  halves,  // j and j + 16
};

// The weights of other formats are in the order of k, which for MXFP4 is that of halves.
constexpr Order order_of(Layout layout) {
  return has_scales_apart(layout) ? Order::pairs : Order::halves;
}

// What the scales are padded to, and with.
struct ScalePadding {
  std::int64_t rows;        // as the layout's own tools do
  std::int64_t least_rows;  // as the shuffle needs
  std::int64_t blocks;
  std::uint8_t filler;
};

constexpr ScalePadding scale_padding(Layout layout) {
  if (layout == Layout::aiter) return {256, 32, 8, 127};
  if (layout == Layout::nvidia) return {128, 128, 4, 0};
  return {1, 1, 1, 0};
}

// The addresses in a matrix of MXFP4.
struct Matrix : QuantizedMatrix {
  // AITER keeps the codes of 16 rows together, block by block.
  static constexpr std::int64_t kAiterRows = 16;

  // These are for every layout but `packed`.
  std::byte* codes_at(std::int64_t row, std::int64_t block) const {
    if (layout == Layout::aiter) {
      const std::int64_t within = row % kAiterRows;
      return data + (row - within) * row_stride + (block * kAiterRows + within) * kCodeBytes;
    }
    return data + row * row_stride + block * block_stride() + (layout == Layout::gguf ? 1 : 0);
  }

  std::int64_t block_stride() const {
    if (layout == Layout::aiter) return kAiterRows * kCodeBytes;
    return kCodeBytes + (layout == Layout::gguf ? 1 : 0);
  }

  // A scale is at scale_row(row) + scale_offset(block).
  std::byte* scale_row(std::int64_t row) const {
    switch (layout) {
      case Layout::gguf: return data + row * row_stride;
      case Layout::aiter:
        return scales.data + row / 32 * 32 * scales.row_stride + row % 16 * 4 + row / 16 % 2;
      case Layout::nvidia:
        return scales.data + row / 128 * 128 * scales.row_stride + row % 32 * 16 +
               row % 128 / 32 * 4;
      default: return scales.data + row * scales.row_stride;
    }
  }

  std::int64_t scale_offset(std::int64_t block) const {
    switch (layout) {
      case Layout::gguf: return block * block_stride();
      case Layout::aiter: return block / 8 * 256 + block % 4 * 64 + block / 4 % 2 * 2;
      case Layout::nvidia: return block / 4 * 512 + block % 4;
      default: return block * scales.group_stride;
    }
  }
};

}  // namespace tilemul::formats::mx
