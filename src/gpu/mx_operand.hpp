// MXFP4 weights as the kernels see them: every layout becomes strides.
#pragma once

#include "core/packed.hpp"
#include "gpu/kernels/arguments.hpp"
#include "gpu/slices.hpp"

namespace tilemul::gpu {

// Each 16 columns have their codes in AITER's order, and then their scales, block by block. A warp
// reads both from consecutive addresses.
inline constexpr std::int64_t kPackedMxGroup = 16;

// `codes` and `scales` say which of a batch's offsets are this matrix's.
MxOperand describe_mx(const formats::QuantizedMatrix& matrix, std::int64_t k, const Slice& slice,
                      std::int64_t core::Offsets::*codes, std::int64_t core::Offsets::*scales);

}  // namespace tilemul::gpu
