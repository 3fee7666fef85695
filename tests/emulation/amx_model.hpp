// A model of AMX's instructions after the pseudocode in Intel's manual, with the interface of
// cpu/isa/amx_instructions.hpp. It touches the bytes that the hardware would, and aborts where that
// would fault. It expects the default floating-point mode, which the hardware does not consult.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tilemul::test {

struct TileRegisters {
  std::uint8_t config[64];  // all zero while the tiles are released
  std::uint32_t data[8][16][16];
};
inline thread_local TileRegisters tile_registers;

// Files with different flags include this, so they share the registers but no code.
namespace {

class TileModel {
 public:
  static void configure(const void* from) {
    TileRegisters fresh{};
    std::memcpy(fresh.config, from, sizeof fresh.config);
    if (fresh.config[0] == 0) return release();
    require(fresh.config[0] == 1, "there is no such palette");
    for (int i = 2; i < 64; ++i) {
      const bool is_shape = (i >= 16 && i < 32) || (i >= 48 && i < 56);
      require(is_shape || fresh.config[i] == 0, "a reserved byte is set");
    }
    tile_registers = fresh;
    for (int tile = 0; tile < 8; ++tile) {
      const Shape shape = configured_shape(tile);
      require(shape.rows <= 16 && shape.bytes <= 64, "a tile is too large");
      require((shape.rows == 0) == (shape.bytes == 0), "a tile has rows or columns alone");
    }
  }
  static void save_config(void* to) { std::memcpy(to, tile_registers.config, 64); }
  static void release() { tile_registers = {}; }

  template <int Tile>
  static void zero() {
    shape_of(Tile);
    std::memset(tile_registers.data[Tile], 0, sizeof tile_registers.data[Tile]);
    start_row() = 0;
  }

  template <int Tile>
  static void load(const void* from, std::int64_t stride) {
    const Shape shape = shape_to_move(Tile);
    for (int row = start_row(); row < 16; ++row) {
      std::uint32_t* to = tile_registers.data[Tile][row];
      std::memset(to, 0, 64);
      if (row < shape.rows) copy_row(to, static_cast<const char*>(from) + row * stride, shape);
    }
    start_row() = 0;
  }

  template <int Tile>
  static void load_once(const void* from, std::int64_t stride) {
    load<Tile>(from, stride);
  }

  template <int Tile>
  static void store(void* to, std::int64_t stride) {
    const Shape shape = shape_to_move(Tile);
    for (int row = start_row(); row < shape.rows; ++row) {
      copy_row(static_cast<char*>(to) + row * stride, tile_registers.data[Tile][row], shape);
    }
    start_row() = 0;
  }

  template <int Sums, int A, int B>
  static void multiply() {
    multiply_tiles(Sums, A, B);
  }

 private:
  struct Shape {
    int rows;
    int bytes;
  };
  // A tile's bf16 as f32: [row][even or odd][pair].
  struct Widened {
    float values[16][2][16];
    bool moderate;  // each is 0 or within 2^-40 to 2^40, so products are exact and sums are normal
  };

  static void require(bool condition, const char* otherwise) {
    if (condition) return;
    std::fprintf(stderr, "AMX would fault: %s\n", otherwise);
    std::abort();
  }

  static std::uint8_t& start_row() { return tile_registers.config[1]; }

  static Shape configured_shape(int tile) {
    const std::uint8_t* config = tile_registers.config;
    return {config[48 + tile], config[16 + 2 * tile] + 256 * config[17 + 2 * tile]};
  }
  static Shape shape_of(int tile) {
    require(tile_registers.config[0] != 0, "the tiles are not configured");
    require(tile >= 0 && tile < 8 && configured_shape(tile).rows != 0, "the tile has no shape");
    return configured_shape(tile);
  }
  static Shape shape_in_words(int tile) {
    const Shape shape = shape_of(tile);
    require(shape.bytes % 4 == 0, "a row is not whole words");
    return shape;
  }
  static Shape shape_to_move(int tile) {
    const Shape shape = shape_in_words(tile);
    require(start_row() < shape.rows, "the start row is outside the tile");
    return shape;
  }

  static void copy_row(void* to, const void* from, Shape shape) {
    // A constant size is copied inline.
    shape.bytes == 64 ? std::memcpy(to, from, 64) : std::memcpy(to, from, shape.bytes);
  }

  static float as_input(std::uint32_t bits) {
    return __builtin_bit_cast(float, (bits & 0x7F800000U) == 0 ? bits & 0x80000000U : bits);
  }

  // For the sum of two numbers of up to 24 bits, rounding to f64 first changes nothing. A result
  // is flushed if it is below 2^-126 after rounding to 24 bits.
  static float as_result(double sum) {
    return static_cast<float>(__builtin_fabs(sum) < 0x1p-126 - 0x1p-151 ? sum * 0 : sum);
  }

  static void widen(int tile, Widened& to) {
    const auto& words = tile_registers.data[tile];
    unsigned extremes = 0;
    for (int row = 0; row < 16; ++row) {
      for (int odd = 0; odd < 2; ++odd) {
        for (int i = 0; i < 16; ++i) {
          const std::uint32_t bits = words[row][i] >> (16 * odd) << 16;
          const std::uint32_t exponent = bits >> 23 & 0xFF;
          extremes += exponent - (127 - 40) < 80 ? 0 : exponent;
          to.values[row][odd][i] = as_input(bits);
        }
      }
    }
    to.moderate = extremes == 0;
  }

  // The even and the odd products each make a chain of fused multiply-adds that starts from zero.
  // The two are added together, and only then to the sum.
  template <bool Moderate>
  static void multiply_row(const float (&a)[2][16], const Widened& b, int pairs,
                           std::uint32_t (&sums)[16]) {
    float chains[2][16] = {};
    for (int k = 0; k < pairs; ++k) {
#pragma GCC unroll 2
      for (int odd = 0; odd < 2; ++odd) {
        for (int n = 0; n < 16; ++n) {
          const float x = a[odd][k];
          const float y = b.values[k][odd][n];
          float& chain = chains[odd][n];
          chain = Moderate ? x * y + chain : as_result(double{x} * y + chain);
        }
      }
    }
    for (int n = 0; n < 16; ++n) {
      const float both =
          Moderate ? chains[0][n] + chains[1][n] : as_result(double{chains[0][n]} + chains[1][n]);
      // An f32 sum below 2^-126 is exact, so it can be flushed afterwards.
      const float sum = as_input(sums[n]) + both;
      sums[n] = __builtin_bit_cast(std::uint32_t, as_input(__builtin_bit_cast(std::uint32_t, sum)));
    }
  }

  static void multiply_tiles(int sums, int a, int b) {
    require(sums != a && sums != b && a != b, "a tile is named twice");
    const Shape result = shape_in_words(sums);
    const Shape left = shape_in_words(a);
    const Shape right = shape_in_words(b);
    require(result.rows == left.rows && result.bytes == right.bytes && left.bytes == 4 * right.rows,
            "the shapes do not match");
    Widened rows;
    Widened weights;
    widen(a, rows);
    widen(b, weights);
    const auto add_row =
        rows.moderate && weights.moderate ? multiply_row<true> : multiply_row<false>;
    for (int m = 0; m < 16; ++m) {
      auto& row = tile_registers.data[sums][m];
      if (m < result.rows) add_row(rows.values[m], weights, right.rows, row);
      for (int n = m < result.rows ? result.bytes / 4 : 0; n < 16; ++n) row[n] = 0;
    }
    start_row() = 0;
  }
};

}  // namespace
}  // namespace tilemul::test
