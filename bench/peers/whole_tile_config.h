// Goes in front of ggml's sources. In GCC 12.2, _tile_loadconfig claims to read only 8 of its 64
// bytes, so the stores to the others are dropped, and ggml's first AMX instruction faults.
#pragma once

#ifdef __AMX_TILE__
#include <immintrin.h>
#define _tile_loadconfig(config) __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory")
#endif
