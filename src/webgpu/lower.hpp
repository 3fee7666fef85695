// From a planned product, or a conversion, to its dispatches.
#pragma once

#include <vector>

#include "core/conversion.hpp"
#include "webgpu/dispatch.hpp"
#include "webgpu/plan.hpp"

namespace tilemul::webgpu {

std::vector<Dispatch> lower(const core::Problem& problem, const Plan& plan, const Limits& limits,
                            const Addresses& addresses);

std::vector<Dispatch> lower(const core::Conversion& conversion, const Limits& limits,
                            const Addresses& addresses);

}  // namespace tilemul::webgpu
