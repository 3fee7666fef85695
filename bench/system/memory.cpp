#include "bench/system/memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <sstream>

namespace tilemul::bench {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();
constexpr int kMostCpus = 1024;

// Nothing for a missing file, or for "max".
std::optional<std::int64_t> read_number(const std::string& path) {
  std::int64_t value = 0;
  if (std::ifstream(path) >> value) return value;
  return std::nullopt;
}

// From a file of "key value" lines.
std::optional<std::int64_t> read_field(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string word;
    std::int64_t value = 0;
    if (words >> word >> value && word == key) return value;
  }
  return std::nullopt;
}

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* statistic_prefix;
};
constexpr CgroupFiles kVersion1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                                "/memory.usage_in_bytes", "total_"};
constexpr CgroupFiles kVersion2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

// Usage includes cached files, which the kernel gives up on demand.
std::int64_t room_in(const std::string& folder, const CgroupFiles& files) {
  const std::optional<std::int64_t> limit = read_number(folder + files.limit);
  if (!limit) return kUnlimited;
  std::int64_t used = read_number(folder + files.usage).value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"}) {
    used -= read_field(folder + "/memory.stat", files.statistic_prefix + cache).value_or(0);
  }
  return std::max<std::int64_t>(*limit - std::max<std::int64_t>(used, 0), 0);
}

// In a container the mount's root is the process's own group, and the path below it is absent.
std::int64_t room_along(const std::string& root, std::string group, const CgroupFiles& files) {
  const std::string mount = root + files.mount;
  std::int64_t room = room_in(mount, files);
  for (; group.starts_with('/'); group.erase(group.rfind('/'))) {
    room = std::min(room, room_in(mount + group, files));
  }
  return room;
}

std::string process_file(pid_t process, const char* name) {
  return "/proc/" + std::to_string(process) + "/" + name;
}

}  // namespace

std::int64_t free_memory(const std::string& root) {
  const std::optional<std::int64_t> kib = read_field(root + "/proc/meminfo", "MemAvailable:");
  std::int64_t room = kib ? *kib * 1024 : kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      room = std::min(room, room_along(root, group, kVersion2));
    } else if (controllers.find("memory") != std::string::npos) {
      room = std::min(room, room_along(root, group, kVersion1));
    }
  }
  return room;
}

std::int64_t last_level_cache_bytes(const std::string& root) {
  // Each cache is listed by all the CPUs that share it.
  std::map<std::int64_t, std::map<std::string, std::int64_t>> kib_by_level_and_cpus;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    const std::string caches =
        root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache";
    for (int index = 0;; ++index) {
      const std::string folder = caches + "/index" + std::to_string(index);
      const std::optional<std::int64_t> level = read_number(folder + "/level");
      if (!level) break;
      std::string cpus;
      std::ifstream(folder + "/shared_cpu_list") >> cpus;
      kib_by_level_and_cpus[*level][cpus] = read_number(folder + "/size").value_or(0);
    }
  }
  if (kib_by_level_and_cpus.empty()) return 0;
  std::int64_t bytes = 0;
  for (const auto& [cpus, kib] : kib_by_level_and_cpus.rbegin()->second) bytes += kib * 1024;
  return bytes;
}

void reset_peak_memory(pid_t process) {
  std::ofstream(process_file(process, "clear_refs")) << "5";  // see proc(5)
}

std::int64_t peak_private_memory(pid_t process) {
  const std::string status = process_file(process, "status");
  const std::int64_t peak = read_field(status, "VmHWM:").value_or(0);
  return std::max<std::int64_t>(peak - read_field(status, "RssShmem:").value_or(0), 0) * 1024;
}

}  // namespace tilemul::bench
