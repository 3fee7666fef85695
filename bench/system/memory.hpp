// How much memory and cache there is, and how much a process has used.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace tilemul::bench {

// The bytes that this process can still get without swapping: the least of what the system and
// each cgroup above the process allow. /proc and /sys are looked for under `root`.
std::int64_t free_memory(const std::string& root = "");

// The sizes of all the last-level caches together, or 0 where /sys, under `root`, does not say.
std::int64_t last_level_cache_bytes(const std::string& root = "");

void reset_peak_memory(pid_t process);

// The most resident memory since the reset, apart from the shared buffers that are mapped now.
std::int64_t peak_private_memory(pid_t process);

}  // namespace tilemul::bench
