// Puts a shader together from the files of kernels/.
//
// A driver keeps sums in registers only if every index into them is a constant, and cannot be
// relied on to unroll a loop. So the files have a few lines that are not WGSL:
//
//     #each x a b       repeats what follows, up to #end, with $x as each word
//     #unroll i COUNT   the same, with $i from 0 to the constant COUNT - 1
//     #if NAME          keeps it if the constant is not 0. #if !NAME and #else work too
//
// The constants are declared in WGSL as well. Those of an operand start with its name.
#pragma once

#include <string>
#include <string_view>

#include "webgpu/dispatch.hpp"

namespace tilemul::webgpu {

// Its entry point is `main`.
std::string source_of(const Shader& shader);

// The file kernels/NAME.wgsl. The build writes this function.
std::string_view kernel_file(std::string_view name);

}  // namespace tilemul::webgpu
