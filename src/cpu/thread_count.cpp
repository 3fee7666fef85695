#include "cpu/thread_count.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "core/failure.hpp"
#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

int allowed_cpus() {
#ifdef __linux__
  std::array<cpu_set_t, 8> mask{};  // one set holds only 1024 CPUs
  if (sched_getaffinity(0, sizeof mask, mask.data()) == 0) {
    return CPU_COUNT_S(sizeof mask, mask.data());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// The limit that one cgroup's folder sets, in either version. "max" and -1 mean none.
std::optional<int> limit_in(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(core::ceil_div(quota, period), kMaxThreads));
}

int parse_thread_count(std::string_view text) {
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    core::refuse("TILEMUL_NUM_THREADS is \"", text, "\", but must be a whole number from 1 to ",
                 kMaxThreads);
  }
  return count;
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::string& root) {
  std::optional<int> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // Every ancestor counts. A container often sees its own cgroup mounted as the top one.
    const std::string mount = core::concat(root, "/sys/fs/cgroup/", controllers);
    for (std::string path = line.substr(second + 1);; path.resize(path.rfind('/'))) {
      const std::optional<int> limit = limit_in(mount + path);
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
      if (path.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

int default_thread_count(const std::string& root) {
  const char* forced = std::getenv("TILEMUL_NUM_THREADS");
  if (forced != nullptr && *forced != '\0') return parse_thread_count(forced);
  return std::clamp(allowed_cpus(), 1, cgroup_cpu_limit(root).value_or(kMaxThreads));
}

}  // namespace tilemul::cpu
