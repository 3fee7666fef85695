// The intrinsics of x86-64. To run every kernel whatever the host has, the tests build the later
// extensions a second time, with a header of this name that emulates them.
#pragma once

// GCC 12 warns of the undefined vectors that its own intrinsics pass for unused operands.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define TILEMUL_KEEP_IN_REGISTER(vector) asm volatile("" : "+v"(vector))
// Inline assembly that stays where it is written, after a statement that means the same.
#define TILEMUL_INSTRUCTION(meaning, ...) asm volatile(__VA_ARGS__)
