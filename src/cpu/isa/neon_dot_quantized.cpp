#include "cpu/isa/neon_dot_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::Int8Routines kNeonDotInt8Routines =
    quantized::kernels::int8_routines<NeonDotInt8>();

}  // namespace tilemul::cpu
