// The table of WGSL kernels.
#pragma once

#include <array>
#include <cstdint>

namespace tilemul::webgpu {

// Each is a file of kernels/.
enum class Family : std::uint8_t { tile, rows, general, reduce, copy, blocks };

struct Kernel {
  constexpr bool multiplies() const { return family <= Family::general; }
  // The others give each thread one cell, and so have no tile.
  constexpr bool is_tiled() const { return family <= Family::rows; }

  const char* name;
  Family family;
  // What a workgroup takes in one step, or else a thread.
  int rows;
  int columns;
  int depth;
  bool b_along_k = false;  // for `rows`. A tile takes either order.
  int threads = 128;
};

// A thread of a tile has 16 or 32 sums, and about 100 registers in all, which is what Apple's and
// Intel's GPUs hold without spilling. All fit the 16 KiB of workgroup memory that any device has.
inline constexpr std::array<Kernel, 15> kKernels{{
    {"tile-32x64", Family::tile, 32, 64, 16},
    {"tile-64x64", Family::tile, 64, 64, 16},
    {"tile-128x64", Family::tile, 128, 64, 16, false, 256},
    {"rows-1-kn", Family::rows, 1, 64, 64},
    {"rows-4-kn", Family::rows, 4, 64, 64},
    {"rows-8-kn", Family::rows, 8, 64, 64},
    {"rows-16-kn", Family::rows, 16, 64, 64},
    {"rows-1-nk", Family::rows, 1, 32, 128, true},
    {"rows-4-nk", Family::rows, 4, 32, 128, true},
    {"rows-8-nk", Family::rows, 8, 32, 128, true},
    {"rows-16-nk", Family::rows, 16, 32, 128, true},
    {"general", Family::general, 1, 4, 4},
    {"reduce", Family::reduce, 1, 4, 1},
    {"copy", Family::copy, 1, 1, 4},
    {"blocks", Family::blocks, 1, 1, 32},
}};

// The first of a family with at least so many rows, or else its last.
constexpr const Kernel& kernel_of(Family family, std::int64_t rows = 1, bool b_along_k = false) {
  const Kernel* found = kKernels.data();
  for (const Kernel& kernel : kKernels) {
    if (kernel.family != family || kernel.b_along_k != b_along_k) continue;
    found = &kernel;
    if (kernel.rows >= rows) break;
  }
  return *found;
}

}  // namespace tilemul::webgpu
