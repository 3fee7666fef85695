// Turns the memory that a block will need next into a walk for the kernels' prefetcher.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/kernel.hpp"

namespace tilemul::cpu {

// Equal runs of bytes, a fixed distance apart.
struct Runs {
  const std::byte* first;
  std::int64_t count;
  std::int64_t bytes;
  std::int64_t stride;
};

inline Prefetcher walk(Runs runs, std::int64_t step, std::int64_t stretch = 0) {
  const auto first = reinterpret_cast<std::uintptr_t>(runs.first);
  return {.next = first,
          .step = static_cast<std::uintptr_t>(step),
          .run = first,
          .run_bytes = static_cast<std::uintptr_t>(runs.bytes),
          .run_stride = static_cast<std::uintptr_t>(runs.stride),
          .runs = runs.count,
          .stretch = stretch};
}

// Spreads the runs evenly over `tiles` tiles of `steps` steps each. A run takes a whole number of
// tiles, or of equal stretches of them.
inline Prefetcher paced_walk(Runs runs, const Kernel& kernel, std::int64_t tiles,
                             std::int64_t steps) {
  using core::ceil_div;
  using core::kCacheLine;
  const bool on_tiles = kernel.family == Family::outer && kernel.depth_step >= kPanel;
  // One step of the tile registers takes as long as several of a vector kernel.
  const std::int64_t shortest_stretch = on_tiles ? 1 : 8;
  if (runs.stride == runs.bytes) runs = {runs.first, 1, runs.count * runs.bytes, 0};
  std::int64_t stretch = steps;
  if (const std::int64_t parts = ceil_div(runs.count, tiles);
      kernel.family == Family::outer && steps >= parts * shortest_stretch) {
    stretch /= parts;
    tiles *= parts;
  }
  // Where there are still more runs, the walk goes across them, one line of each at a time. That
  // would halve the speed of tile registers, so for those the last runs are left out.
  const auto lead =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(runs.first) % kCacheLine);
  const std::int64_t lines = ceil_div(lead + runs.bytes, kCacheLine);
  if (runs.count > std::max(tiles, lines) && runs.stride > 0 && !on_tiles) {
    return walk({runs.first, lines, runs.count * runs.stride, kCacheLine}, runs.stride, stretch);
  }
  const std::int64_t requests =
      std::max<std::int64_t>(tiles / runs.count, 1) * stretch * kernel.prefetches_per_step;
  return walk(runs, std::clamp<std::int64_t>(ceil_div(runs.bytes, requests), 1, kCacheLine),
              stretch);
}

// The same, but through all the runs at once, a few lines of each in turn.
inline Prefetcher walk_in_streams(Runs runs, const Kernel& kernel, std::int64_t tiles,
                                  std::int64_t steps) {
  // Longer turns are more like one stream again, and shorter ones slow the kernel.
  constexpr std::int64_t kStretch = 8;
  const std::int64_t requests = tiles * steps * kernel.prefetches_per_step;
  const std::int64_t step = core::ceil_div(runs.count * runs.bytes, requests);
  Prefetcher result = walk({runs.first, 1, runs.bytes, runs.stride},
                           std::clamp<std::int64_t>(step, 1, core::kCacheLine), kStretch);
  result.streams = static_cast<std::uint32_t>(runs.count);
  return result;
}

}  // namespace tilemul::cpu
