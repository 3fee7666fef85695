#include "cpu/cgroups.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>

#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// The process's group in version 2's hierarchy, or in the one of version 1 that controls the CPU.
std::optional<std::string> own_group(const std::string& root, bool version_2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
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
  return static_cast<int>(
      std::min<std::int64_t>(core::ceil_div(quota, period), std::numeric_limits<int>::max()));
}

}  // namespace

// The folders' names follow no rule, so they come from the table of mounts.
std::optional<int> cgroup_cpu_limit(const std::string& root) {
  std::optional<int> tightest;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  // A line is "id parent device top folder options... - type source controllers".
  for (std::string line; std::getline(mounts, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string unused;
    std::string top;
    std::string folder;
    std::string type;
    std::string controllers;
    std::istringstream(line) >> unused >> unused >> unused >> top >> folder;
    std::istringstream(line.substr(dash)) >> unused >> type >> unused >> controllers;
    const bool version_2 = type == "cgroup2";
    std::optional<std::string> path = own_group(root, version_2);
    if (!path || !(version_2 || lists_cpu(controllers))) continue;

    // A container often sees its own group mounted as the top one. Every ancestor counts.
    if (top != "/" && (*path + "/").starts_with(top + "/")) path->erase(0, top.size());
    for (folder.insert(0, root);; path->resize(path->rfind('/'))) {
      const std::optional<int> limit = limit_in(folder + *path);
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
      if (path->find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

}  // namespace tilemul::cpu
