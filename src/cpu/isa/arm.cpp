// The instruction sets of 64-bit Arm, and the tests for them. Only the operating system can tell
// what the CPU has, so an unknown one gets plain NEON.
#if defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include <utility>

#include "cpu/isa/candidates.hpp"
#include "cpu/isa/quantized_routines.hpp"
#include "cpu/tuning.hpp"

namespace tilemul::cpu {
namespace {

// The bits are Linux's ABI, and are spelt out because older headers lack their names.
struct Feature {
  int hwcap_word;
  int hwcap_bit;
  const char* apple_name;
};

constexpr Feature kDotProduct{1, 20, "hw.optional.arm.FEAT_DotProd"};
constexpr Feature kI8mm{2, 13, "hw.optional.arm.FEAT_I8MM"};
constexpr Feature kBf16{2, 14, "hw.optional.arm.FEAT_BF16"};

bool has([[maybe_unused]] const Feature& feature) {
#if defined(__linux__)
  return (getauxval(feature.hwcap_word == 1 ? AT_HWCAP : AT_HWCAP2) >> feature.hwcap_bit & 1) != 0;
#elif defined(__APPLE__)
  int present = 0;
  std::size_t size = sizeof present;
  return sysctlbyname(feature.apple_name, &present, &size, nullptr, 0) == 0 && present != 0;
#else
  return false;
#endif
}

bool has_dotprod() {
  return has(kDotProduct);
}

bool has_i8mm() {
  return has_dotprod() && has(kI8mm);
}

bool has_bf16() {
  return has_i8mm() && has(kBf16);
}

bool is_made_by_apple() {
#if defined(__linux__)
  constexpr Feature kReadableIds{1, 11, ""};  // Linux answers for the privileged register
  constexpr std::uint64_t kApple = 0x61;
  std::uint64_t id = 0;
  if (has(kReadableIds)) asm volatile("mrs %0, midr_el1" : "=r"(id));
  return (id >> 24 & 0xFF) == kApple;
#elif defined(__APPLE__)
  return true;
#else
  return false;
#endif
}

}  // namespace

std::vector<Candidate> architecture_candidates() {
  using quantized::FormatRoutines;
  const auto* neon = collect(kNeonF32Routines, kNeonInt8Routines, [](auto format) {
    const auto& own = neon_decodings<decltype(format)>();
    return FormatRoutines{*own.f32, *own.int8};
  });
  const auto* dotprod = collect(kNeonF32Routines, kNeonDotInt8Routines, []<class Format>(Format) {
    return FormatRoutines{*neon_decodings<Format>().f32, *neon_dot_decodings<Format>().int8};
  });
  // SMMLA needs two rows, so the direct kernels stay those of the dot product.
  const auto* i8mm = collect(kNeonF32Routines, kNeonI8mmInt8Routines, []<class Format>(Format) {
    FormatRoutines own{*neon_decodings<Format>().f32, *neon_dot_decodings<Format>().int8};
    own.int8.decode = neon_i8mm_decodings<Format>().int8->decode;
    return own;
  });

  Candidate first{{kNeonFloats, "neon-bf16", &kNeonTuning, i8mm, &kNeonPairs}, has_bf16};
  Candidate second{{kNeonFloats, "neon-i8mm", &kNeonTuning, i8mm}, has_i8mm};
  // On Apple's cores, BFDOT is slower than the two multiply-adds that it stands for.
  if (is_made_by_apple()) std::swap(first, second);
  return {first,
          second,
          {{kNeonFloats, "neon-dotprod", &kNeonTuning, dotprod}, has_dotprod},
          {{kNeonFloats, "neon", &kNeonTuning, neon}, [] { return true; }}};
}

}  // namespace tilemul::cpu
