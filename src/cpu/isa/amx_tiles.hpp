// AMX's registers. There are eight tiles, each of up to 16 rows of 64 bytes.
#pragma once

#include <cstdint>

namespace tilemul::cpu {

inline constexpr int kTileCount = 8;
inline constexpr int kTileRows = 16;
inline constexpr int kTileRowBytes = 64;

// As LDTILECFG reads it. An unused tile has neither rows nor bytes.
struct TileConfig {
  std::uint8_t palette = 1;  // 0 releases the tiles
  std::uint8_t start_row = 0;
  std::uint8_t reserved[14] = {};
  std::uint16_t row_bytes[16] = {};
  std::uint8_t rows[16] = {};
};
static_assert(sizeof(TileConfig) == 64);

}  // namespace tilemul::cpu
