// Structs of the C ABI that begin with their size, so that they can grow.
#pragma once

#include <cstddef>

namespace tilemul::core {

// Copies what an older or newer caller set over the defaults in `known`.
void read_sized(const void* given, void* known, std::size_t size, const char* name);

}  // namespace tilemul::core
