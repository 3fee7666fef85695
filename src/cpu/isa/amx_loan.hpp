// How kernels divide AMX's registers, and how they borrow them from the thread.
#pragma once

#include "cpu/isa/amx_instructions.hpp"
#include "cpu/isa/amx_tiles.hpp"
#include "cpu/kernel.hpp"

namespace tilemul::cpu {
namespace {

// 32 x 32: four tiles of sums, two of A and two of weights, which is all eight. A step loads four
// tiles in 32 cycles and multiplies for 64.
enum Tile { top_left, top_right, bottom_left, bottom_right, top, bottom, left, right };
inline constexpr int kRows = 2 * kTileRows;
inline constexpr int kColumns = 2 * kPanel;

// Tiles as high as the strip, so that no load passes its last row.
inline void configure_for(std::int64_t rows) {
  TileConfig config;
  const auto shape = [&](std::int64_t height, auto... tiles) {
    ((config.rows[tiles] = height, config.row_bytes[tiles] = kTileRowBytes), ...);
  };
  shape(kTileRows, left, right);
  shape(rows < kTileRows ? rows : kTileRows, top, top_left, top_right);
  if (rows > kTileRows) shape(rows - kTileRows, bottom, bottom_left, bottom_right);
  Tiles::configure(&config);
}

inline void borrow_tiles(TileLoan& loan, std::int64_t rows) {
  if (loan.rows == rows) return;
  if (loan.rows == 0) Tiles::save_config(loan.found);
  configure_for(rows);
  loan.rows = rows;
}

// Some libraries configure a thread's tiles once and count on that for good.
inline void return_tiles(TileLoan& loan) {
  if (loan.rows == 0) return;
  const bool found_released = loan.found[0] == std::byte{0};
  found_released ? Tiles::release() : Tiles::configure(loan.found);
  loan.rows = 0;
}

}  // namespace
}  // namespace tilemul::cpu
