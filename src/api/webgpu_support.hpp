// The part of the support header that concerns WebGPU. Failures throw tilemul::Error.
#pragma once

#include <tilemul/webgpu.hpp>

#include "webgpu/adapter.hpp"
#include "webgpu/kernel.hpp"
#include "webgpu/limits.hpp"

namespace tilemul::support {

inline bool is_on_webgpu(const Context& context) {
  return context.device().type == TILEMUL_DEVICE_WEBGPU;
}

const webgpu::Adapter& webgpu_adapter(const Context& context);
const webgpu::Limits& webgpu_limits(const Context& context);
void webgpu_keep_pipelines(const Context& context, std::size_t most);

// A context on the same device that plans within these limits. If a kernel is given, it takes every
// product, with K in so many parts.
Context webgpu_context(const Context& context, const webgpu::Limits& limits,
                       const webgpu::Kernel* kernel = nullptr, int parts = 0);

}  // namespace tilemul::support
