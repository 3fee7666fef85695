// How many threads a context uses unless it is told.
#pragma once

#include <string>

namespace tilemul::cpu {

inline constexpr int kMaxThreads = 1024;

// TILEMUL_NUM_THREADS if it is set. Otherwise the process's CPUs, capped by cgroups and by
// OMP_NUM_THREADS. Tests give a `root` under which they have mocked /proc and /sys.
int default_thread_count(const std::string& root = "");

}  // namespace tilemul::cpu
