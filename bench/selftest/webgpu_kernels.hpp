// The self-test of one WGSL kernel.
#pragma once

#include "api/webgpu_support.hpp"

namespace tilemul::bench {

// Throws if a result is wrong.
void test_webgpu_kernel(const Context& context, const webgpu::Kernel& kernel);

}  // namespace tilemul::bench
