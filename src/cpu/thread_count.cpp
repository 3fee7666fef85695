#include "cpu/thread_count.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "core/failure.hpp"
#include "cpu/affinity.hpp"
#include "cpu/cgroups.hpp"

namespace tilemul::cpu {
namespace {

int parse_thread_count(std::string_view text) {
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    core::refuse("TILEMUL_NUM_THREADS is \"", text, "\", but must be a whole number from 1 to ",
                 kMaxThreads);
  }
  return count;
}

// Process pools set this variable to share a machine out. It lists a count for each level of
// nesting, the outermost first. It is not ours, so a bad value is for OpenMP to report.
int openmp_limit() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  return count > 0 && count < kMaxThreads ? static_cast<int>(count) : kMaxThreads;
}

}  // namespace

int default_thread_count(const std::string& root) {
  const char* forced = std::getenv("TILEMUL_NUM_THREADS");
  if (forced != nullptr && *forced != '\0') return parse_thread_count(forced);
  const CpuSet cpus = cpus_of_process();
  const auto count =
      static_cast<int>(cpus.any() ? cpus.count() : std::thread::hardware_concurrency());
  return std::clamp(count, 1,
                    std::min(openmp_limit(), cgroup_cpu_limit(root).value_or(kMaxThreads)));
}

}  // namespace tilemul::cpu
