// Input data. Each element depends only on its index, so any number of threads gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

// Output `index` of the SplitMix64 generator whose state starts at `state`.
constexpr std::uint64_t random_bits(std::uint64_t state, std::uint64_t index) {
  std::uint64_t bits = state + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

void fill(const Input& input, std::span<std::byte> bytes, int threads);

}  // namespace tilemul::bench
