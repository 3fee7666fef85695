// What the calling thread's floating-point mode may and may not change.
#pragma once

#include <cfenv>
#include <limits>

namespace tilemul::python {

// Rounds to nearest and keeps subnormals, whatever the mode.
inline float round_to_float(double value) {
  // Changing the mode is slow, and most numbers that are passed need no rounding.
  if (const auto exact = static_cast<float>(value); exact == value) return exact;
  std::fenv_t found;
  std::fegetenv(&found);
  std::fesetenv(FE_DFL_ENV);
  // The compiler knows nothing of modes, and would move a plain cast out from between these calls.
  const volatile double wide = value;
  const volatile auto narrow = static_cast<float>(wide);
  std::fesetenv(&found);
  return narrow;
}

// As after torch.set_flush_denormal(True), which has no getter.
inline bool thread_flushes_subnormals() {
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  return tiny == 0;
}

}  // namespace tilemul::python
