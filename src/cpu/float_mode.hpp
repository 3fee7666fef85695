// Results must not depend on the rounding mode or flush-to-zero setting of whichever thread
// computes them, and the thread must get its mode back.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <cstdint>
#else
#include <cfenv>
#endif

namespace tilemul::cpu {

enum class Subnormals { honoured, flushed };

// While it lives: round to nearest, trap nothing, and treat subnormals as the call asks.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

#if defined(__x86_64__)
  // Writing the register is slow, and rarely needed.
  explicit StandardFloatMode(Subnormals subnormals = Subnormals::honoured) : found_(_mm_getcsr()) {
    const unsigned wanted = kStandard | (subnormals == Subnormals::flushed ? kFlush : 0);
    if ((found_ & ~kFlags) != wanted) _mm_setcsr(wanted);
  }
  ~StandardFloatMode() {
    if (_mm_getcsr() != found_) _mm_setcsr(found_);
  }

 private:
  static constexpr unsigned kFlags = 0x3F;
  static constexpr unsigned kStandard = 0x1F80;
  static constexpr unsigned kFlush = 0x8040;  // results, and operands
  unsigned found_;
#elif defined(__aarch64__)
  // The standard mode is all zeros. Writing either register is slow, and rarely needed.
  explicit StandardFloatMode(Subnormals subnormals = Subnormals::honoured)
      : found_flags_(flags()), wanted_mode_(subnormals == Subnormals::flushed ? kFlush : 0) {
    asm volatile("mrs %0, fpcr" : "=r"(found_mode_));
    if (found_mode_ != wanted_mode_) set_mode(wanted_mode_);
  }
  ~StandardFloatMode() {
    if (found_mode_ != wanted_mode_) set_mode(found_mode_);
    if (flags() != found_flags_) asm volatile("msr fpsr, %0" : : "r"(found_flags_) : "memory");
  }

 private:
  static constexpr std::uint64_t kFlush = 1 << 24;

  static void set_mode(std::uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
  static std::uint64_t flags() {
    std::uint64_t raised = 0;
    asm volatile("mrs %0, fpsr" : "=r"(raised) : : "memory");
    return raised;
  }

  std::uint64_t found_flags_;
  std::uint64_t wanted_mode_;
  std::uint64_t found_mode_ = 0;
#else
  // Standard C++ has no way to flush.
  explicit StandardFloatMode(Subnormals /*subnormals*/ = Subnormals::honoured) {
    std::fegetenv(&found_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() {
    std::fesetenv(&found_);
  }

 private:
  std::fenv_t found_;
#endif
};

}  // namespace tilemul::cpu
