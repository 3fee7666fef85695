// AMX's instructions. The tests' emulated build has a header of this name that models them.
//
// They are inline assembly, which needs no compiler flag. GCC 12's intrinsics do not tell the
// compiler what memory they touch, so it may drop or move the stores that a tile is loaded from.
#pragma once

#include <cstdint>

namespace tilemul::cpu {
namespace {

// The compiler knows nothing of the registers, but keeps volatile statements in their order.
struct Tiles {
  // From and to the 64 bytes of a TileConfig. Configuring is slow, and zeroes every tile.
  static void configure(const void* from) { asm volatile("ldtilecfg (%0)" ::"r"(from) : "memory"); }
  static void save_config(void* to) { asm volatile("sttilecfg (%0)" ::"r"(to) : "memory"); }
  static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" ::"n"(Tile));
  }

  template <int Tile>
  static void load(const void* from, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "n"(Tile) : "memory");
  }

  // The same, with a hint that L1 need not keep the lines.
  template <int Tile>
  static void load_once(const void* from, std::int64_t stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "n"(Tile) : "memory");
  }

  template <int Tile>
  static void store(void* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "n"(Tile) : "memory");
  }

  // Sums[m][n] += A[m][k] * B[k / 2][n][k % 2], in f32 from bf16. Subnormals count as zero.
  template <int Sums, int A, int B>
  static void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(Sums), "n"(A), "n"(B));
  }
};

}  // namespace
}  // namespace tilemul::cpu
