#include "cpu/isa/neon_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::F32Routines kNeonF32Routines =
    quantized::kernels::f32_routines<NeonInt8>();
constinit const quantized::Int8Routines kNeonInt8Routines =
    quantized::kernels::int8_routines<NeonInt8>();

}  // namespace tilemul::cpu
