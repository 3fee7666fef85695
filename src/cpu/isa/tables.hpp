// The tables of routines in this folder. Each is defined in a file that is compiled with its own
// flags. x86.cpp and arm.cpp combine them.
//
// The functions for a format's Definition are instantiated in objects of their own, which CMake
// makes for each decoder in cpu/decoders/.
#pragma once

#include "cpu/kernel.hpp"
#include "cpu/quantized/kernel.hpp"

namespace tilemul::cpu {

extern const FloatRoutines kPortableFloats;
extern const quantized::F32Routines kPortableF32Routines;
extern const quantized::Int8Routines kPortableInt8Routines;
template <class Definition>
const quantized::Decodings& portable_decodings();

// x86-64
extern const FloatRoutines kAvx2Floats;
extern const FloatRoutines kAvx512Floats;
extern const PairRoutines kAvx512Pairs;
extern const PairRoutines kAmxPairs;
extern const quantized::F32Routines kAvx2F32Routines;
extern const quantized::F32Routines kAvx512F32Routines;
extern const quantized::Int8Routines kAvx2Int8Routines;
extern const quantized::Int8Routines kAvxVnniInt8Routines;
extern const quantized::Int8Routines kAvx512Int8Routines;
extern const quantized::Int8Routines kAvx512VnniInt8Routines;
extern const quantized::Bf16Routines kAvx512Bf16Routines;
extern const quantized::Bf16Routines kAmxBf16Routines;
template <class Definition>
const quantized::Decodings& avx2_decodings();
template <class Definition>
const quantized::Decodings& avx512_decodings();

// 64-bit Arm
extern const FloatRoutines kNeonFloats;
extern const PairRoutines kNeonPairs;
extern const quantized::F32Routines kNeonF32Routines;
extern const quantized::Int8Routines kNeonInt8Routines;
extern const quantized::Int8Routines kNeonDotInt8Routines;
extern const quantized::Int8Routines kNeonI8mmInt8Routines;
template <class Definition>
const quantized::Decodings& neon_decodings();
template <class Definition>
const quantized::Decodings& neon_dot_decodings();
template <class Definition>
const quantized::Decodings& neon_i8mm_decodings();

}  // namespace tilemul::cpu
