#include "cpu/isa/portable_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::F32Routines kPortableF32Routines =
    quantized::kernels::f32_routines<PortableInt8>();
constinit const quantized::Int8Routines kPortableInt8Routines =
    quantized::kernels::int8_routines<PortableInt8>();

}  // namespace tilemul::cpu
