#include "cpu/isa/neon_i8mm_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::Int8Routines kNeonI8mmInt8Routines =
    quantized::kernels::int8_routines<NeonI8mmInt8>();

}  // namespace tilemul::cpu
