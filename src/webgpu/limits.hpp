// All that the planner knows of a device.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tilemul::webgpu {

// The defaults are those of any WebGPU device.
struct Limits {
  // Kernels count bytes in 32 bits, and their widest load has 16.
  static Limits from_device(std::uint64_t binding_bytes, std::uint32_t alignment,
                            std::uint32_t workgroups, std::uint32_t threads, bool is_discrete) {
    return {static_cast<std::int64_t>(std::min(binding_bytes, std::uint64_t{1} << 31)),
            std::max(alignment, 16U), workgroups, threads, is_discrete ? 512 : 128};
  }

  std::int64_t scratch_bytes() const { return std::min(binding_bytes, std::int64_t{16} << 20); }

  std::int64_t binding_bytes = 128 << 20;
  std::int64_t binding_alignment = 256;
  std::int64_t workgroups_per_axis = 65535;
  std::int64_t threads = 256;
  // How many keep the device busy. WebGPU does not tell a GPU's size, so this is reasoned from its
  // kind: a card has up to 150 cores and an integrated GPU up to 40, and each wants a few.
  std::int64_t busy_workgroups = 128;
};

}  // namespace tilemul::webgpu
