// The share of the CPUs' time that Linux's control groups allow.
#pragma once

#include <optional>
#include <string>

namespace tilemul::cpu {

// The CPUs' worth of time that the tightest cgroup above this process allows, rounded up. Tests
// give a `root` under which they have mocked /proc and /sys.
std::optional<int> cgroup_cpu_limit(const std::string& root = "");

}  // namespace tilemul::cpu
