// From a context to its WebGPU device.
#pragma once

#include "api/context.hpp"
#include "webgpu/native/device.hpp"

namespace tilemul::api {

// Refuses a context that is on another kind of device.
webgpu::Device& webgpu_device(tilemul_context* context);

}  // namespace tilemul::api
