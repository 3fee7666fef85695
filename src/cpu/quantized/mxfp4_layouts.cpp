#include "cpu/quantized/mxfp4_layouts.hpp"

#include <array>

#include "core/integers.hpp"
#include "cpu/quantized/shuffles.hpp"

namespace tilemul::cpu::quantized {
namespace {

using formats::Layout;
using formats::mx::kCodeBytes;
using Mxfp4Matrix = formats::mx::Matrix;

constexpr std::int64_t kBlockBytes = 1 + kCodeBytes;

// These two write a chunk of one panel's scales.

// Zipping the two halves of a list four times transposes it.
template <class Load>
void transpose_scales(const std::byte* from, std::int64_t stride, std::byte* to,
                      const Load& load_chunk) {
  std::array<ByteVector, 8> rows;
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    rows[i] = zip_low(load_chunk(from + i * stride), load_chunk(from + (i + 8) * stride));
  }
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    const std::array<ByteVector, 8> before = rows;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      rows[2 * i] = zip_low(before[i], before[i + 4]);
      rows[2 * i + 1] = zip_high(before[i], before[i + 4]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) store_bytes(to + i * kPanel, rows[i]);
}

// A line has a word for each column. Its bytes serve two blocks, four apart, of two panels.
void unshuffle_aiter_scales(const std::byte* from, bool second_panel, std::byte* to) {
  for (int block = 0; block < 4; ++block) {
    const std::byte* line = from - (second_panel ? 1 : 0) + block * kLine;
    const auto own = [&](int offset) {
      const ByteVector a = load_bytes(line + offset);
      const ByteVector b = load_bytes(line + offset + 16);
      return second_panel ? odd_bytes(a, b) : even_bytes(a, b);
    };
    store_bytes(to + block * kPanel, even_bytes(own(0), own(32)));
    store_bytes(to + (block + 4) * kPanel, odd_bytes(own(0), own(32)));
  }
}

ByteVector pairs_to_halves(ByteVector pairs) {
  const ByteVector even = pairs & 15;
  const ByteVector odd = pairs >> 4;
  return zip_low(even, odd) | zip_high(even, odd) << 4;
}

ByteVector halves_to_pairs(ByteVector halves) {
  const ByteVector first = halves & 15;
  const ByteVector second = halves >> 4;
  return even_bytes(first, second) | odd_bytes(first, second) << 4;
}

// Calls visit(offset among the blocks, codes, scale) for each block of at most a chunk.
template <class Visit>
void for_each_block(const Mxfp4Matrix& weights, const Span span, std::int64_t stride,
                    const Visit& visit) {
  const std::int64_t block_stride = weights.block_stride();
  std::array<std::int64_t, kChunkSlices> offsets{};
  for (std::int64_t b = 0; b < span.slices; ++b) offsets[b] = weights.scale_offset(span.slice + b);
  for (std::int64_t r = 0; r < span.columns; ++r) {
    std::byte* codes = weights.codes_at(span.column + r, span.slice);
    std::byte* scales = weights.scale_row(span.column + r);
    for (std::int64_t b = 0; b < span.slices; ++b) {
      visit(r * stride + b * kBlockBytes, codes + b * block_stride, scales[offsets[b]]);
    }
  }
}

}  // namespace

Codes beside_scales(const Mxfp4Matrix& weights, std::int64_t column, std::int64_t slice) {
  return {.data = weights.codes_at(column, slice),
          .panel_stride = kPanel * weights.row_stride,
          .column_stride = weights.layout == Layout::aiter ? kCodeBytes : weights.row_stride,
          .block_stride = weights.block_stride(),
          .scales = weights.scale_row(column) + weights.scale_offset(slice),
          .scale_stride = weights.scales.row_stride};
}

// Rows of a panel are evenly spaced in every layout.
void gather_side_scales(const Mxfp4Matrix& weights, const Span& panel, std::byte* to) {
  const Span span = panel;  // the stores cannot alias this
  const std::int64_t column = span.column;
  const std::int64_t columns = span.columns;
  const std::byte* first = weights.scale_row(column);
  const std::int64_t stride = columns > 1 ? weights.scale_row(column + 1) - first : 0;
  std::int64_t b = 0;
  if (weights.layout == Layout::aiter) {
    for (; b < span.slices; b += kChunkSlices) {
      unshuffle_aiter_scales(first + weights.scale_offset(span.slice + b), column / kPanel % 2 == 1,
                             to + b * kPanel);
    }
  } else if (weights.layout == Layout::standard && weights.scales.group_stride == 1 &&
             columns == kPanel) {
    for (; b + kChunkSlices <= span.slices; b += kChunkSlices) {
      transpose_scales(first + span.slice + b, stride, to + b * kPanel,
                       [](const std::byte* row) { return load_eight_bytes(row); });
    }
  } else if (weights.layout == Layout::nvidia && columns == kPanel) {
    const std::int64_t apart = weights.scale_offset(4);  // four blocks lie together
    for (; b + kChunkSlices <= span.slices; b += kChunkSlices) {
      transpose_scales(first + weights.scale_offset(span.slice + b), stride, to + b * kPanel,
                       [&](const std::byte* row) { return load_two_words(row, row + apart); });
    }
  }
  const Mxfp4Matrix local = weights;  // the stores cannot alias this
  for (; b < span.slices; ++b) {
    const std::byte* from = first + local.scale_offset(span.slice + b);
    if (columns == kPanel) {
#pragma GCC unroll 16
      for (int c = 0; c < kPanel; ++c) to[b * kPanel + c] = from[c * stride];
    } else {
      for (int c = 0; c < kPanel; ++c)
        to[b * kPanel + c] = c < columns ? from[c * stride] : std::byte{};
    }
  }
}

void prefetch_side_scales(const Mxfp4Matrix& weights, const Span& span) {
  const auto fetch = [&](std::int64_t column, std::int64_t block) {
    __builtin_prefetch(weights.scale_row(column) + weights.scale_offset(block));
  };
  const bool shuffled = formats::mx::has_shuffled_scales(weights.layout);
  const std::int64_t blocks_in_line = shuffled ? 1 : kLine;
  const std::int64_t columns_in_line = shuffled ? kPanel : 1;
  for (std::int64_t b = core::round_up(span.slice, blocks_in_line); b < span.slice + span.slices;
       b += blocks_in_line) {
    for (std::int64_t c = 0; c < span.columns; c += columns_in_line) fetch(span.column + c, b);
  }
}

void read_side_layout(const Mxfp4Matrix& from, const Span& span, std::byte* blocks,
                      std::int64_t stride) {
  for_each_block(from, span, stride, [=](std::int64_t at, const std::byte* codes, std::byte scale) {
    blocks[at] = scale;
    store_bytes(blocks + at + 1, pairs_to_halves(load_bytes(codes)));
  });
}

void write_side_layout(const Mxfp4Matrix& to, const Span& span, std::int64_t n,
                       const std::byte* blocks, std::int64_t stride) {
  for_each_block(to, span, stride, [=](std::int64_t at, std::byte* codes, std::byte& scale) {
    scale = blocks[at];
    store_bytes(codes, halves_to_pairs(load_bytes(blocks + at + 1)));
  });
  if (!formats::mx::has_shuffled_scales(to.layout)) return;
  const formats::mx::ScalePadding padding = formats::mx::scale_padding(to.layout);
  const std::int64_t padded_blocks = core::round_up(span.slices, padding.blocks);
  const std::int64_t padded_rows =
      span.column + span.columns == n ? to.scale_rows - span.column : span.columns;
  for (std::int64_t r = 0; r < padded_rows; ++r) {
    for (std::int64_t b = r < span.columns ? span.slices : 0; b < padded_blocks; ++b) {
      to.scale_row(span.column + r)[to.scale_offset(span.slice + b)] = std::byte{padding.filler};
    }
  }
}

}  // namespace tilemul::cpu::quantized
