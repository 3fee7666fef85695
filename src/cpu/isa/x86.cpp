// The instruction sets of x86-64, and the tests for them.
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <utility>

#include "cpu/isa/amx_cpuid.hpp"
#include "cpu/isa/candidates.hpp"
#include "cpu/isa/quantized_routines.hpp"
#include "cpu/tuning.hpp"

namespace tilemul::cpu {
namespace {

#ifdef TILEMUL_EMULATED
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

bool has_avx2() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  // The builtin also checks that the operating system saves the wide registers.
  __builtin_cpu_init();
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  return kEmulated || (has_avx2() && (eax >> 4 & 1) != 0);
}

bool has_avx512() {
  if (kEmulated) return true;
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool has_avx512_vnni() {
  return kEmulated || (has_avx512() && __builtin_cpu_supports("avx512vnni"));
}

bool has_avx512_bf16() {
  return kEmulated || (has_avx512_vnni() && __builtin_cpu_supports("avx512bf16"));
}

bool has_amx() {
  if (kEmulated) return true;
  // This also shows that XGETBV exists.
  if (!has_avx512_vnni()) return false;
  TileCpuid cpu{};
  unsigned unused = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &cpu.features);
  __get_cpuid_count(0x1D, 1, &unused, &cpu.palette_ebx, &cpu.palette_ecx, &unused);
  unsigned low_half = 0;
  asm volatile("xgetbv" : "=a"(low_half), "=d"(unused) : "c"(0));
  cpu.saved_state = low_half;
  return has_bf16_tiles(cpu);
}

bool is_zen5_or_later() {
  constexpr unsigned kZen5 = 0x1A;
  unsigned version = 0;
  unsigned unused = 0;
  __get_cpuid(1, &version, &unused, &unused, &unused);
  const unsigned family = (version >> 8 & 0xF) + (version >> 20 & 0xFF);
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && family >= kZen5;
}

// Linux kills a process that uses tiles without leave. It refuses if some thread's signal stack is
// too small for them, and once it has agreed it rejects such stacks. The answer is kept, so that
// all contexts of a process give the same bits.
bool ask_for_tiles() {
  if (kEmulated) return true;
#ifdef __linux__
  constexpr long kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr long kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
#else
  return false;
#endif
}

}  // namespace

std::vector<Candidate> architecture_candidates() {
  using quantized::FormatRoutines;
  const auto* avx2 = collect(kAvx2F32Routines, kAvx2Int8Routines, [](auto format) {
    const auto& own = avx2_decodings<decltype(format)>();
    return FormatRoutines{*own.f32, *own.int8};
  });
  const auto* avx_vnni = collect(kAvx2F32Routines, kAvxVnniInt8Routines, [](auto format) {
    const auto& own = avx2_decodings<decltype(format)>();
    return FormatRoutines{*own.f32, *own.extended_int8};
  });
  const auto* avx512 = collect(kAvx512F32Routines, kAvx512Int8Routines, [](auto format) {
    const auto& own = avx512_decodings<decltype(format)>();
    return FormatRoutines{*own.f32, *own.int8};
  });
  const auto* avx512_vnni = collect(kAvx512F32Routines, kAvx512VnniInt8Routines, [](auto format) {
    const auto& own = avx512_decodings<decltype(format)>();
    return FormatRoutines{*own.f32, *own.extended_int8};
  });

  const Tuning* avx512_tuning = is_zen5_or_later() ? &kZen5Tuning : &kAvx512Tuning;
  Candidate first{{kAvx512Floats, "avx512-bf16", avx512_tuning, avx512_vnni, &kAvx512Pairs,
                   &kAvx512Bf16Routines},
                  has_avx512_bf16};
  Candidate second{{kAvx512Floats, "avx512-vnni", avx512_tuning, avx512_vnni}, has_avx512_vnni};
  // On Intel's cores, vdpbf16ps is no faster than the two multiply-adds that it stands for.
  __builtin_cpu_init();
  if (__builtin_cpu_is("intel")) std::swap(first, second);
  return {{{kAvx512Floats, "amx", &kAmxTuning, avx512_vnni, &kAmxPairs, &kAmxBf16Routines},
           has_amx,
           ask_for_tiles},
          first,
          second,
          {{kAvx512Floats, "avx512", avx512_tuning, avx512}, has_avx512},
          {{kAvx2Floats, "avx-vnni", &kAvx2Tuning, avx_vnni}, has_avx_vnni},
          {{kAvx2Floats, "avx2", &kAvx2Tuning, avx2}, has_avx2}};
}

}  // namespace tilemul::cpu
