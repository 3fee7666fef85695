// What the planner knows of a GPU. A driver fills it in; tests describe GPUs that are absent.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace tilemul::gpu {

inline constexpr int kLargestCluster = 8;

struct Device {
  std::string name;
  int sms = 1;
  int shared_bytes_per_sm = 0;
  std::int64_t memory_bytes_per_cycle = 1;  // of the whole chip, at the SMs' clock
  bool has_wgmma = false;
  // How many clusters of each size run at once, at one block an SM; 0 where there are none.
  // A cluster must lie within one group of SMs, so this can be less than sms / size.
  std::array<int, kLargestCluster + 1> clusters{};

  // The same chip, as the kernels for sm_80 see it.
  Device baseline() const {
    return {name, sms, shared_bytes_per_sm, memory_bytes_per_cycle, false, {}};
  }
};

}  // namespace tilemul::gpu
