// How much cache a thread really has.
//
// Hyperthreads share their core's L1 and L2, and a cluster of efficiency cores shares one L2. A
// scheduler fills the roomiest cores first and their second hyperthreads last. All blocks of a
// product have one size, so a plan must suit the poorest place that its threads will reach.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cpu/affinity.hpp"

namespace tilemul::cpu {

// In bytes: a thread's share of the first two, and the whole of the third. The defaults serve where
// the system does not tell.
struct Caches {
  std::int64_t l1 = 32 << 10;
  std::int64_t l2 = 512 << 10;
  std::int64_t l3 = 8 << 20;

  bool operator==(const Caches&) const = default;
};

// What each thread can count on, once this many are running.
struct CacheTier {
  int fewest_threads = 1;
  Caches caches;

  bool operator==(const CacheTier&) const = default;
};

// For threads on these CPUs, from one thread up. Tests give a `root` under which /sys is mocked.
std::vector<CacheTier> detect_cache_tiers(const CpuSet& cpus, const std::string& root = "");

// Those of this process, as they were at the first call.
const std::vector<CacheTier>& cache_tiers();

}  // namespace tilemul::cpu
