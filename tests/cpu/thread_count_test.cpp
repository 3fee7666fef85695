// The default thread count, under mocked cgroup files.
#include "cpu/thread_count.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "harness/scoped_variable.hpp"

namespace tilemul::test {
namespace {

class Cgroups : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  }

  const std::string root_ = ::testing::TempDir() + "tilemul-cgroups-" + std::to_string(getpid());
};

TEST_F(Cgroups, NoFilesOrNoQuotaMeanNoLimit) {
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), std::nullopt);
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
  write("/proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000");
  EXPECT_EQ(cpu::cgroup_cpu_limit(root_), 2);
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
