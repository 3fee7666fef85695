#include "cpu/isa/avx512_quantized.hpp"

namespace tilemul::cpu {

constinit const quantized::F32Routines kAvx512F32Routines =
    quantized::kernels::f32_routines<Avx512Codes>();
constinit const quantized::Int8Routines kAvx512Int8Routines =
    quantized::kernels::int8_routines<Avx512Int8>();
constinit const quantized::Int8Routines kAvx512VnniInt8Routines =
    quantized::kernels::int8_routines<Avx512VnniInt8>();

}  // namespace tilemul::cpu
