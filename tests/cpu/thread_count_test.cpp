// The default thread count, under mocked cgroup files.
#include "cpu/thread_count.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cpu/cgroups.hpp"
#include "harness/scoped_variable.hpp"

namespace tilemul::test {
namespace {

class Cgroups : public ::testing::Test {
 protected:
  void SetUp() override {
    mount({"/ /proc rw - proc proc rw", "/ /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw"});
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  }

  void mount(std::initializer_list<std::string> mounts) const {
    std::string table;
    for (const std::string& line : mounts) table += "35 24 0:30 " + line + "\n";
    write("/proc/self/mountinfo", table);
  }

  const std::string root_ = ::testing::TempDir() + "tilemul-cgroups-" + std::to_string(getpid());
};

TEST_F(Cgroups, NoFilesOrNoQuotaMeanNoLimit) {
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), std::nullopt);
  mount({"/ /sys/fs/cgroup rw - cgroup2 none rw", "/ /sys/fs/cgroup/cpu rw - cgroup none rw,cpu"});
  write("/proc/self/cgroup", "3:cpu:/\n0::/");
  write("/sys/fs/cgroup/cpu.max", "max 100000");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), std::nullopt);
}

TEST_F(Cgroups, AQuotaIsRoundedUp) {
  write("/proc/self/cgroup", "0::/");
  for (const auto& [quota, cpus] : {std::pair{"200000", 2}, {"250000", 3}, {"10000", 1}}) {
    write("/sys/fs/cgroup/cpu.max", std::string(quota) + " 100000");
    EXPECT_EQ(cpu::cgroup_cpu_limit(root_), cpus);
  }
}

TEST_F(Cgroups, TheTightestAncestorCounts) {
  write("/proc/self/cgroup", "0::/pods/one/app");
  write("/sys/fs/cgroup/pods/one/app/cpu.max", "800000 100000");
  write("/sys/fs/cgroup/pods/one/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/cpu.max", "300000 100000");
  write("/sys/fs/cgroup/pods/two/cpu.max", "100000 100000");
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), 3);
}

TEST_F(Cgroups, Version1InAContainerThatSeesOnlyItsOwnGroup) {
  mount({"/docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:4 - cgroup cgroup rw,cpu,cpuacct"});
  write("/proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000");
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), 2);
}

TEST_F(Cgroups, Version1UnderAnyFolder) {
  write("/proc/self/cgroup", "5:cpuset:/\n4:cpuacct,cpu:/docker/abc/job");
  int cpus = 0;
  for (const std::string folder : {"/sys/fs/cgroup/cpu,cpuacct", "/cgroup/time"}) {
    mount({"/ /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset",
           "/docker/abc " + folder + " rw - cgroup cgroup rw,cpuacct,cpu"});
    write(folder + "/job/cpu.cfs_quota_us", std::to_string(++cpus * 1000));
    write(folder + "/job/cpu.cfs_period_us", "1000");
    EXPECT_EQ(cpu::cgroup_cpu_limit(root_), cpus);
  }
}

TEST(ThreadCount, OmpNumThreadsOnlyLowersTheDefault) {
  const ScopedVariable unset("TILEMUL_NUM_THREADS", nullptr);
  const auto count_with = [](const char* value) {
    const ScopedVariable variable("OMP_NUM_THREADS", value);
    return cpu::default_thread_count();
  };
  for (const char* one : {"1", " 1 ", "1,4"}) EXPECT_EQ(count_with(one), 1) << one;
  for (const char* ignored : {"", "0", "-1", "many", "1000", "99999999999999999999"}) {
    EXPECT_EQ(count_with(ignored), count_with(nullptr)) << ignored;
  }
  const ScopedVariable three("TILEMUL_NUM_THREADS", "3");
  EXPECT_EQ(count_with("1"), 3);
}

TEST_F(Cgroups, TheDefaultObeysAQuotaUnlessItIsSetByHand) {
  write("/proc/self/cgroup", "0::/");
  write("/sys/fs/cgroup/cpu.max", "100000 100000");
  {
    const ScopedVariable unset("TILEMUL_NUM_THREADS", "");
    EXPECT_EQ(cpu::default_thread_count(root_), 1);
  }
  const ScopedVariable five("TILEMUL_NUM_THREADS", "5");
  EXPECT_EQ(cpu::default_thread_count(root_), 5);
}

}  // namespace
}  // namespace tilemul::test
