// The second step of a plan: how K is cut. With the route, this fixes a result's bits, so it looks
// at neither the threads nor the caches.
#pragma once

#include "cpu/plan.hpp"

namespace tilemul::cpu {

// Sets the plan's chunks and segments. Its kernels must be set.
void cut_depth(const core::Problem& problem, const Tuning& tuning, Plan& plan);

}  // namespace tilemul::cpu
