#include "cpu/mx/tile.hpp"

#include <algorithm>
#include <cstring>

#include "core/integers.hpp"
#include "cpu/mx/shuffles.hpp"

namespace tilemul::cpu::mx {
namespace {

constexpr std::int64_t kWord = 4;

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

}  // namespace

Tile::Tile(std::int64_t n, std::int64_t k, std::int64_t row, std::int64_t block)
    : first_row(row),
      first_block(block),
      rows(std::min(kPanel, n - row)),
      blocks(std::min(kChunkBlocks, k / kBlock - block)),
      has_last_row(row + rows == n) {}

std::byte* Tile::packed_block(const Weights& weights, std::int64_t block) const {
  return weights.data + first_row * weights.row_stride + (first_block + block) * kPackedBlockBytes;
}

Tile::ScaleOffsets Tile::scale_offsets(const Weights& weights) const {
  ScaleOffsets offsets{};
  for (std::int64_t b = 0; b < blocks; ++b) offsets[b] = weights.scale_offset(first_block + b);
  return offsets;
}

// Calls visit(in the tile, in memory, bytes) for each piece.
template <class Visit>
void Tile::for_each_piece(const Weights& weights, const Visit& visit) {
  if (weights.layout == Layout::packed) {
    for (std::int64_t b = 0; b < blocks; ++b) {
      std::byte* lines = packed_block(weights, b);
      for (std::int64_t r = 0; r < kPanel; ++r) {
        for (std::int64_t j = 0; j < kCodeBytes / kWord; ++j) {
          visit(&codes[r][b][j * kWord], lines + j * kLine + r * kWord, kWord);
        }
        visit(&scales[r][b], lines + kPackedScales + r, 1);
      }
    }
    return;
  }
  const std::int64_t block_stride = weights.block_stride();
  const ScaleOffsets offsets = scale_offsets(weights);
  for (std::int64_t r = 0; r < rows; ++r) {
    std::byte* row_codes = weights.codes_at(first_row + r, first_block);
    std::byte* row_scales = weights.scale_row(first_row + r);
    for (std::int64_t b = 0, end = blocks; b < end; ++b) {
      visit(codes[r][b].data(), row_codes + b * block_stride, kCodeBytes);
      visit(&scales[r][b], row_scales + offsets[b], 1);
    }
  }
}

void Tile::read(const Weights& from) {
  order = order_of(from.layout);
  for_each_piece(from, [](std::byte* own, const std::byte* stored, std::size_t bytes) {
    std::memcpy(own, stored, bytes);
  });
}

void Tile::write(const Weights& to) {
  reorder(order_of(to.layout));
  for (std::int64_t r = rows; r < kPanel; ++r) {
    codes[r] = {};
    scales[r] = {};
  }
  for_each_piece(to, [](const std::byte* own, std::byte* stored, std::size_t bytes) {
    std::memcpy(stored, own, bytes);
  });
  if (has_shuffled_scales(to.layout)) write_scale_padding(to);
}

void Tile::write_scale_padding(const Weights& to) const {
  const formats::mx::ScalePadding padding = scale_padding(to.layout);
  const std::int64_t padded_blocks = core::round_up(blocks, padding.blocks);
  const std::int64_t padded_rows = has_last_row ? to.scale_rows - first_row : rows;
  for (std::int64_t r = 0; r < padded_rows; ++r) {
    for (std::int64_t b = r < rows ? blocks : 0; b < padded_blocks; ++b) {
      to.scale_row(first_row + r)[to.scale_offset(first_block + b)] = std::byte{padding.filler};
    }
  }
}

void Tile::reorder(Order wanted) {
  if (order == wanted) return;
  order = wanted;
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t b = 0, end = blocks; b < end; ++b) {
      const ByteVector bytes = load_bytes(codes[r][b].data());
      store_bytes(codes[r][b].data(),
                  wanted == Order::halves ? pairs_to_halves(bytes) : halves_to_pairs(bytes));
    }
  }
}

}  // namespace tilemul::cpu::mx
