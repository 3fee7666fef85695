// What a wgmma kernel needs beyond the common arguments: tensor maps, a ring and a persistent grid.
// These choices depend on addresses, and none of them changes a sum.
#pragma once

#include <array>

#include "gpu/driver.hpp"

namespace tilemul::gpu {

using BatchExtents = std::array<std::int64_t, kBatchAxes>;  // innermost first

// `launch` comes with a block for each piece of work.
void launch_wgmma(Driver& driver, Launch launch, const Arguments& common,
                  const BatchExtents& batch);

}  // namespace tilemul::gpu
