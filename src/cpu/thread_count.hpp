// How many threads a context uses unless it is told.
#pragma once

#include <optional>
#include <string>

namespace tilemul::cpu {

inline constexpr int kMaxThreads = 1024;

// The CPUs' worth of time that the tightest cgroup above this process allows, rounded up. Tests
// give a `root` under which they have mocked /proc and /sys.
std::optional<int> cgroup_cpu_limit(const std::string& root = "");

// TILEMUL_NUM_THREADS if it is set, and otherwise what affinity and cgroups allow.
int default_thread_count(const std::string& root = "");

}  // namespace tilemul::cpu
