// The operations that the plug-in computes: MUL_MAT, MUL_MAT_ID and GET_ROWS.
#pragma once

#include "abi.hpp"
#include "weight.hpp"

namespace tilemul::ggml {

// It looks at types and shapes alone, so all threads agree, and agree with the plan.
bool can_compute(const Tensor& node);

// Every thread calls it. `weight` is that of the node's first source, or null for a product in
// a buffer of ggml's.
void compute(const ComputeParams& params, const Tensor& node, const Weight* weight);

}  // namespace tilemul::ggml
