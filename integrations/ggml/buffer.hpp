// The buffer type in which ggml puts the weights that the plug-in claims.
#pragma once

#include "abi.hpp"

namespace tilemul::ggml {

// ggml asks `hooks` about every operation on its tensors. It is never freed.
BufferType* new_buffer_type(ExtraBufferType& hooks);

}  // namespace tilemul::ggml
