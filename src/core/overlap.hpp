// Whether arrays share bytes. The exact question is NP-hard, so these tests are one-sided: they
// never miss an overlap, and they clear the layouts that slicing one buffer gives.
#pragma once

#include "core/array.hpp"

namespace tilemul::core {

// Refuses an output two of whose elements may be the same memory.
void require_no_self_overlap(const Array& output);

// Refuses an output that may share a byte with an input.
void require_disjoint(const Array& output, const Array& input);

// Refuses a workspace that reaches in among an operand's bytes.
void require_outside_workspace(const Array& operand, const void* workspace, std::size_t bytes);

}  // namespace tilemul::core
