// Asks for the memory of the next step while this one computes.
//
// With few rows a product is bound by memory and by arithmetic at once, and the two overlap only
// if requests are spread evenly over the arithmetic. So the frame describes what comes next, as
// runs of bytes, and the kernels walk through it from their inner loops.
#pragma once

#include <cstdint>

namespace tilemul::cpu {

// Addresses are integers, because the walk may pass the end of an operand. A prefetch reads
// nothing and cannot fault.
struct Prefetcher {
  // Memory serves more requests at once to L2, and they push nothing out of L1.
  enum Cache { l2 = 2, l1 = 3 };

  template <Cache To = l1>
  [[gnu::always_inline]] static void fetch(std::uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, To);
  }

  // Called between stretches. The streams take turns, and each goes as far as the first did.
  [[gnu::always_inline]] void end_stretch(std::uintptr_t address) {
    if (++stream < streams) {
      next += run_stride;
      return;
    }
    stream = 0;
    advance_to(address - (streams - 1) * run_stride);
  }

  // Called between tiles, with the address that was reached.
  [[gnu::always_inline]] void advance_to(std::uintptr_t address) {
    next = address;
    if (address < run + run_bytes) return;
    if (--runs > 0) {
      run += run_stride;
    } else {
      step = 0;
    }
    next = run;
  }

  // Asks for a few lines at once.
  [[gnu::always_inline]] void burst(int lines) {
    if (step == 0) return;
    for (int i = 0; i < lines; ++i) fetch(next + i * step);
    advance_to(next + lines * step);
  }

  std::uintptr_t next = 0;
  std::uintptr_t step = 0;  // bytes between requests; 0 when there is nothing left
  std::uintptr_t run = 0;
  std::uintptr_t run_bytes = 0;
  std::uintptr_t run_stride = 0;
  std::int64_t runs = 0;
  std::int64_t stretch = 0;   // an outer kernel calls end_stretch after this many steps
  std::uint32_t streams = 1;  // runs that are walked side by side, in place of a single one
  std::uint32_t stream = 0;
};

}  // namespace tilemul::cpu
