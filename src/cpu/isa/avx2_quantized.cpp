#include "cpu/isa/avx2_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::F32Routines kAvx2F32Routines =
    quantized::kernels::f32_routines<Avx2Codes>();
constinit const quantized::Int8Routines kAvx2Int8Routines =
    quantized::kernels::int8_routines<Avx2Int8>();
constinit const quantized::Int8Routines kAvxVnniInt8Routines =
    quantized::kernels::int8_routines<AvxVnniInt8>();

}  // namespace tilemul::cpu
