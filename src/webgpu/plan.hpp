// Which kernel multiplies, and how it splits K. That settles the order of every sum, so it depends
// on no address.
#pragma once

#include <string>

#include "core/problem.hpp"
#include "webgpu/kernel.hpp"
#include "webgpu/limits.hpp"

namespace tilemul::webgpu {

// Of both K and N. Packed floats are [N, K].
inline constexpr std::int64_t kPackedMultiple = 8;

// For tests.
struct Forced {
  const Kernel* kernel = nullptr;
  int parts = 0;
};

struct Plan {
  const Kernel* kernel;
  bool is_transposed;
  bool b_along_k;
  std::int64_t part_depth;
  std::int64_t parts;  // more than one go through scratch memory
};

// It may transpose the problem, and gives packed floats their strides.
Plan make_plan(core::Problem& problem, const Limits& limits, const Forced& forced = {});

std::string explain(const core::Problem& problem, const Plan& plan);

}  // namespace tilemul::webgpu
