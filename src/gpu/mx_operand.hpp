// MXFP4 weights as the kernels see them: every layout becomes strides.
#pragma once

#include "core/packed.hpp"
#include "formats/mxfp4_strides.hpp"
#include "gpu/kernels/arguments.hpp"
#include "gpu/slices.hpp"

namespace tilemul::gpu {

// `codes` and `scales` say which of a batch's offsets are this matrix's.
MxOperand describe_mx(const formats::QuantizedMatrix& matrix, std::int64_t k, const Slice& slice,
                      std::int64_t core::Offsets::*codes, std::int64_t core::Offsets::*scales);

}  // namespace tilemul::gpu
