// The wgmma instruction, at each width that a kernel uses.
#pragma once

#include "gpu/kernels/arguments.hpp"
#include "gpu/nvidia/primitives.cuh"

namespace tilemul::gpu {

// An asm statement must spell out its registers. The inputs are listed first, as if they were
// outputs too, so that the numbering is the same for every width.
// clang-format off
#define TILEMUL_NAMES_32 \
  "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18"
#define TILEMUL_NAMES_48 TILEMUL_NAMES_32 \
  ", %19, %20, %21, %22, %23, %24, %25, %26"
#define TILEMUL_NAMES_64 TILEMUL_NAMES_48 \
  ", %27, %28, %29, %30, %31, %32, %33, %34"
#define TILEMUL_NAMES_80 TILEMUL_NAMES_64 \
  ", %35, %36, %37, %38, %39, %40, %41, %42"
#define TILEMUL_NAMES_112 TILEMUL_NAMES_80 \
  ", %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58"
#define TILEMUL_NAMES_128 TILEMUL_NAMES_112 \
  ", %59, %60, %61, %62, %63, %64, %65, %66"
#define TILEMUL_NAMES_192 TILEMUL_NAMES_128 \
  ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, " \
  "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define TILEMUL_NAMES_256 TILEMUL_NAMES_192 \
  ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113," \
  " %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128," \
  " %129, %130"

#define TILEMUL_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define TILEMUL_8(i) TILEMUL_4(i), TILEMUL_4(i + 4)
#define TILEMUL_16(i) TILEMUL_8(i), TILEMUL_8(i + 8)
#define TILEMUL_SUMS_32 TILEMUL_16(0)
#define TILEMUL_SUMS_48 TILEMUL_SUMS_32, TILEMUL_8(16)
#define TILEMUL_SUMS_64 TILEMUL_SUMS_48, TILEMUL_8(24)
#define TILEMUL_SUMS_80 TILEMUL_SUMS_64, TILEMUL_8(32)
#define TILEMUL_SUMS_112 TILEMUL_SUMS_80, TILEMUL_16(40)
#define TILEMUL_SUMS_128 TILEMUL_SUMS_112, TILEMUL_8(56)
#define TILEMUL_SUMS_192 TILEMUL_SUMS_128, TILEMUL_16(64), TILEMUL_16(80)
#define TILEMUL_SUMS_256 TILEMUL_SUMS_192, TILEMUL_16(96), TILEMUL_16(112)
// clang-format on

#define TILEMUL_WGMMA_OF(columns, type, transposes)                            \
  asm volatile(                                                                \
      "{\n.reg .pred keep;\nsetp.ne.b32 keep, %2, 0;\n"                        \
      "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type    \
      " {" TILEMUL_NAMES_##columns "}, %0, %1, keep, 1, 1, " transposes ";\n}" \
      : "+l"(a), "+l"(b), "+r"(keep), TILEMUL_SUMS_##columns                   \
      : "n"(AAlongK ? 0 : 1), "n"(BAlongK ? 0 : 1))

// Starts sums[64, columns] = a[64, 16] @ b[16, columns], plus the old sums if `keep` is not 0. Each
// warp holds 16 rows, and each four sums are laid out as those of mma_16x8x16().
#define TILEMUL_DEFINE_WGMMA(columns, transposes)                                        \
  template <Type T, bool AAlongK, bool BAlongK>                                          \
  TILEMUL_DEVICE void wgmma(float(&sums)[columns / 2], std::uint64_t a, std::uint64_t b, \
                            int keep) {                                                  \
    if constexpr (T == Type::f16) {                                                      \
      TILEMUL_WGMMA_OF(columns, "f16", transposes);                                      \
    } else {                                                                             \
      TILEMUL_WGMMA_OF(columns, "bf16", transposes);                                     \
    }                                                                                    \
  }
TILEMUL_DEFINE_WGMMA(32, "%19, %20")
TILEMUL_DEFINE_WGMMA(48, "%27, %28")
TILEMUL_DEFINE_WGMMA(64, "%35, %36")
TILEMUL_DEFINE_WGMMA(80, "%43, %44")
TILEMUL_DEFINE_WGMMA(112, "%59, %60")
TILEMUL_DEFINE_WGMMA(128, "%67, %68")
TILEMUL_DEFINE_WGMMA(192, "%99, %100")
TILEMUL_DEFINE_WGMMA(256, "%131, %132")

}  // namespace tilemul::gpu
