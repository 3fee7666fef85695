#include "cpu/caches.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <tuple>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/failure.hpp"

namespace tilemul::cpu {
namespace {

// What a thread has on one core.
struct Core {
  Caches caches;
  int hyperthreads = 1;
};

#ifdef __APPLE__
// Some values have 32 bits, and fill the low half.
std::int64_t system_value(const char* name, std::int64_t otherwise = 0) {
  std::int64_t value = 0;
  std::size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value > 0 ? value : otherwise;
}

std::vector<Core> cores_among(const CpuSet& /*cpus*/, const std::string& /*root*/) {
  const Caches usual;
  Core core{{system_value("hw.l1dcachesize", usual.l1), system_value("hw.l2cachesize", usual.l2),
             system_value("hw.l3cachesize", usual.l3)}};
  const std::int64_t count = system_value("hw.physicalcpu", 1);
  core.hyperthreads = static_cast<int>(system_value("hw.logicalcpu", count) / count);
#ifdef __aarch64__
  // On Apple's own chips the plain names describe the efficiency cores. The others share their L2
  // with a cluster, and have no L3.
  if (const std::int64_t sharers = system_value("hw.perflevel0.cpusperl2"); sharers > 0) {
    const std::int64_t l2 = system_value("hw.perflevel0.l2cachesize", usual.l2);
    core.caches = {system_value("hw.perflevel0.l1dcachesize", usual.l1), l2 / sharers, l2};
  }
#endif
  return std::vector<Core>(count, core);
}
#else
// Reads a mask such as "00000000,0000000f".
CpuSet read_mask(const std::string& path) {
  std::ifstream mask(path);
  CpuSet cpus;
  for (std::uint32_t word = 0; mask >> std::hex >> word; mask.ignore()) {
    cpus = cpus << 32 | CpuSet(word);
  }
  return cpus;
}

// A virtual machine may claim that all its CPUs share one L2, which no real cluster does.
constexpr std::size_t kLargestCluster = 8;

Core read_core(const std::string& folder, const CpuSet& cpus, std::size_t hyperthreads) {
  Core core{{}, static_cast<int>(hyperthreads)};
  const std::array sizes{&core.caches.l1, &core.caches.l2, &core.caches.l3};
  for (int index = 0;; ++index) {
    const std::string cache = core::concat(folder, "/cache/index", index);
    std::size_t level = 0;
    if (!(std::ifstream(cache + "/level") >> level)) return core;
    std::string type;
    std::int64_t kibibytes = 0;
    std::ifstream(cache + "/type") >> type;
    std::ifstream(cache + "/size") >> kibibytes;
    if (type == "Instruction" || kibibytes <= 0 || level < 1 || level > sizes.size()) continue;
    const CpuSet sharers = level == 2 ? read_mask(cache + "/shared_cpu_map") : CpuSet();
    const std::size_t cores =
        sharers.count() <= kLargestCluster ? (sharers & cpus).count() / hyperthreads : 1;
    *sizes[level - 1] = (kibibytes << 10) / std::max<std::int64_t>(static_cast<int>(cores), 1);
  }
}

std::vector<Core> cores_among(const CpuSet& cpus, const std::string& root) {
  std::vector<Core> cores;
  CpuSet left = cpus;
  for (int cpu = 0; left.any(); ++cpu) {
    if (!left[cpu]) continue;
    const std::string folder = core::concat(root, "/sys/devices/system/cpu/cpu", cpu);
    const CpuSet siblings = read_mask(folder + "/topology/thread_siblings").set(cpu) & cpus;
    cores.push_back(read_core(folder, cpus, siblings.count()));
    left &= ~siblings;
  }
  return cores;
}
#endif

}  // namespace

std::vector<CacheTier> detect_cache_tiers(const CpuSet& cpus, const std::string& root) {
  std::vector<Core> cores = cores_among(cpus.any() ? cpus : CpuSet(1), root);
  std::ranges::sort(cores, std::greater(), [](const Core& core) {
    return std::tuple(core.caches.l2, core.caches.l1, core.caches.l3, core.hyperthreads);
  });

  std::vector<CacheTier> tiers{{1, cores[0].caches}};
  int threads = 0;
  const auto add_thread = [&](const Caches& own, int sharers) {
    const Caches before = tiers.back().caches;
    const Caches poorest{std::min(before.l1, own.l1 / sharers),
                         std::min(before.l2, own.l2 / sharers), before.l3};
    ++threads;
    if (poorest != before) tiers.push_back({threads, poorest});
  };
  const int most = std::ranges::max(cores, {}, &Core::hyperthreads).hyperthreads;
  for (int sharers = 1; sharers <= most; ++sharers) {
    for (const Core& core : cores) {
      if (core.hyperthreads >= sharers) add_thread(core.caches, sharers);
    }
  }
  return tiers;
}

// Never destroyed, since a context may be made while the process exits.
const std::vector<CacheTier>& cache_tiers() {
  static const auto* const tiers = new std::vector(detect_cache_tiers(cpus_of_process()));
  return *tiers;
}

}  // namespace tilemul::cpu
