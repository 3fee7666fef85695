#pragma once

#include <cfenv>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilemul::test {

// Sets this thread's mode until the end of the scope. Threads that it starts inherit the mode.
class ScopedFloatMode {
 public:
  ScopedFloatMode(int rounding, [[maybe_unused]] bool flush) {
    std::fegetenv(&saved_);
    std::fesetround(rounding);
#if defined(__x86_64__)
    constexpr unsigned kFlushToZeroAndDenormalsAreZero = 0x8040;
    if (flush) _mm_setcsr(_mm_getcsr() | kFlushToZeroAndDenormalsAreZero);
#endif
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() {
    std::fesetenv(&saved_);
  }

  static unsigned current() {
#if defined(__x86_64__)
    constexpr unsigned kExceptionFlags = 0x3F;
    return _mm_getcsr() & ~kExceptionFlags;
#else
    return std::fegetround();
#endif
  }

 private:
  std::fenv_t saved_{};
};

}  // namespace tilemul::test
