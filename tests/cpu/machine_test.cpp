// The caches and the CPU's name, under mocked files of Linux.
#include "cpu/machine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace tilemul::test {
namespace {

#ifdef __linux__
class Detection : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  }

  static std::string mask(int first, int count) {
    std::ostringstream text;
    const std::uint64_t bits = (~std::uint64_t{0} >> (64 - count)) << first;
    text << std::hex << (bits >> 32) << "," << (bits & 0xFFFFFFFF);
    return text.str();
  }

  void list_cache(int cpu, int index, int level, const std::string& type, const std::string& size,
                  const std::string& sharers = "1") const {
    const std::string folder = folder_of(cpu) + "/cache/index" + std::to_string(index);
    write(folder + "/level", std::to_string(level));
    write(folder + "/type", type);
    write(folder + "/shared_cpu_map", sharers);
    if (!size.empty()) write(folder + "/size", size);
  }

  // Appends cores, of which `cluster` share each L2.
  void add_cores(int count, int hyperthreads, int cluster, const char* l1, const char* l2) {
    const int sharers = hyperthreads * cluster;
    for (int cpu = 0; cpu < count * hyperthreads; ++cpu) {
      const std::string siblings = mask(cpus_ + cpu / hyperthreads * hyperthreads, hyperthreads);
      write(folder_of(cpus_ + cpu) + "/topology/thread_siblings", siblings);
      list_cache(cpus_ + cpu, 0, 1, "Data", l1, siblings);
      list_cache(cpus_ + cpu, 1, 2, "Unified", l2, mask(cpus_ + cpu / sharers * sharers, sharers));
    }
    cpus_ += count * hyperthreads;
  }

  // For each tier: the threads, and their L1 and L2 in KiB.
  std::vector<std::array<std::int64_t, 3>> tiers(std::uint64_t cpus) const {
    std::vector<std::array<std::int64_t, 3>> list;
    for (const auto& [threads, caches] : cpu::detect_cache_tiers(cpu::CpuSet(cpus), root_)) {
      list.push_back({threads, caches.l1 >> 10, caches.l2 >> 10});
    }
    return list;
  }

  static std::string folder_of(int cpu) {
    return "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
  }

  int cpus_ = 0;
  const std::string root_ = ::testing::TempDir() + "tilemul-machine-" + std::to_string(getpid());
};

using Tiers = std::vector<std::array<std::int64_t, 3>>;

TEST_F(Detection, CachesWithoutASizeGetTheDefault) {
  EXPECT_EQ(cpu::detect_cache_tiers({}, root_), std::vector{cpu::CacheTier{}});
  list_cache(0, 0, 1, "Instruction", "192K");
  list_cache(0, 1, 1, "Data", "128K");
  list_cache(0, 2, 2, "Unified", "");
  EXPECT_EQ(cpu::detect_cache_tiers({}, root_)[0].caches, cpu::Caches{.l1 = 128 << 10});
}

TEST_F(Detection, HyperthreadsShareTheirCoresCachesOnceAllCoresAreTaken) {
  add_cores(20, 2, 1, "48K", "2048K");
  EXPECT_EQ(tiers(0xFFFFFFFFFF), (Tiers{{1, 48, 2048}, {21, 24, 1024}}));
  EXPECT_EQ(tiers(0x0300000000), (Tiers{{1, 48, 2048}, {2, 24, 1024}})) << "pinned to one core";
  EXPECT_EQ(tiers(0x5555555555), (Tiers{{1, 48, 2048}})) << "pinned to one thread of each";
}

TEST_F(Detection, EfficiencyCoresShareAnL2OnceTheOthersAreTaken) {
  add_cores(8, 2, 1, "48K", "1280K");
  add_cores(8, 1, 4, "32K", "2048K");
  EXPECT_EQ(tiers(0xFFFFFF), (Tiers{{1, 48, 1280}, {9, 32, 512}, {17, 24, 512}}));
  EXPECT_EQ(tiers(0x00FFFF), (Tiers{{1, 48, 1280}, {9, 24, 640}}));
  EXPECT_EQ(tiers(0xFF0000), (Tiers{{1, 32, 512}}));
  EXPECT_EQ(tiers(0x110000), (Tiers{{1, 32, 2048}})) << "one core of each cluster";
}

TEST_F(Detection, TheRoomiestCoresComeFirstWhateverTheirNumbers) {
  add_cores(4, 1, 2, "32K", "256K");
  add_cores(2, 1, 1, "64K", "1024K");
  EXPECT_EQ(tiers(0x3F), (Tiers{{1, 64, 1024}, {3, 32, 128}}));
}

TEST_F(Detection, AVirtualMachineIsNotBelievedThatAllCoresShareAnL2) {
  add_cores(16, 1, 16, "32K", "4096K");
  EXPECT_EQ(tiers(0xFFFF), (Tiers{{1, 32, 4096}}));
}

TEST_F(Detection, TheModelIsNamedOnEachArchitecture) {
  EXPECT_EQ(cpu::detect_model_name(root_), "unknown CPU");
  write("/proc/cpuinfo", "cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC");
  EXPECT_EQ(cpu::detect_model_name(root_), "AMD EPYC (family 25, model 17)");
  write("/proc/cpuinfo", "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd40");
  EXPECT_EQ(cpu::detect_model_name(root_), "Arm CPU (implementer 0x41, part 0xd40)");
}
#endif

}  // namespace
}  // namespace tilemul::test
