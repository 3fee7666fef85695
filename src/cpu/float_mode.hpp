// Results must not depend on the rounding mode or flush-to-zero setting of whichever thread
// computes them, and the thread must get its mode back.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tilemul::cpu {

// While it lives: round to nearest, honour subnormals, trap nothing.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

#if defined(__x86_64__)
  // Writing the register is slow, and rarely needed.
  StandardFloatMode() : found_(_mm_getcsr()) {
    if ((found_ & ~kFlags) != kStandard) _mm_setcsr(kStandard);
  }
  ~StandardFloatMode() {
    if (_mm_getcsr() != found_) _mm_setcsr(found_);
  }

 private:
  static constexpr unsigned kFlags = 0x3F;
  static constexpr unsigned kStandard = 0x1F80;
  unsigned found_;
#else
  StandardFloatMode() {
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
