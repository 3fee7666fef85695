// The two ways to a device.
#pragma once

#include <tilemul/webgpu.h>

#include "webgpu/native/device.hpp"

namespace tilemul::webgpu {

// The process's own, "webgpu:0", on the fastest adapter. It is made on first use.
std::shared_ptr<Device> open(int index);

// The host's, under an index that no other has had.
std::shared_ptr<Device> open(const tilemul_webgpu_host& host);

}  // namespace tilemul::webgpu
