// A panel's chunk of MXFP4 weights, free of any layout. Every conversion, packing included, is a
// read and a write of such tiles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/mx/kernel.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::cpu::mx {

using formats::mx::Layout;
using formats::mx::Order;
using Weights = formats::mx::Matrix;

struct Tile {
  using BlockBytes = std::array<std::byte, kCodeBytes>;

  // The tile that starts at this row and block of an [n, k] matrix. Nothing is read yet.
  Tile(std::int64_t n, std::int64_t k, std::int64_t row, std::int64_t block);

  void read(const Weights& from);
  // It also writes the padding that lies beside the tile, and after the last tile of rows.
  void write(const Weights& to);
  void reorder(Order wanted);

  std::int64_t first_row;
  std::int64_t first_block;
  std::int64_t rows;
  std::int64_t blocks;
  bool has_last_row;
  Order order = Order::halves;
  std::array<std::array<BlockBytes, kChunkBlocks>, kPanel> codes;
  std::array<std::array<std::byte, kChunkBlocks>, kPanel> scales;

 private:
  using ScaleOffsets = std::array<std::int64_t, kChunkBlocks>;

  ScaleOffsets scale_offsets(const Weights& weights) const;
  template <class Visit>
  void for_each_piece(const Weights& weights, const Visit& visit);
  std::byte* packed_block(const Weights& weights, std::int64_t block) const;
  void write_scale_padding(const Weights& to) const;
};

}  // namespace tilemul::cpu::mx
