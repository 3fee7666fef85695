// What WebGPU says of the hardware behind a device.
#pragma once

#include <string>

namespace tilemul::webgpu {

struct Adapter {
  std::string name = "the host's device";
  std::string vendor{};
  std::string interface {};  // "vulkan", "metal"
  bool is_discrete = false;
  bool is_software = false;
};

}  // namespace tilemul::webgpu
