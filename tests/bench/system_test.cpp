#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "bench/system/memory.hpp"
#include "bench/system/process.hpp"
#include "scratch_folder.hpp"

namespace tilemul::bench {
namespace {

constexpr double kPatience = 60;

TEST(FreeMemory, IsTheLeastThatTheSystemAndEachCgroupAllow) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  EXPECT_EQ(free_memory(root.path()), 8000 * 1024);

  root.write("proc/self/cgroup", "4:memory:/old\n0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  root.write("sys/fs/cgroup/outer/memory.max", "5000\n");
  root.write("sys/fs/cgroup/outer/memory.current", "3000\n");
  root.write("sys/fs/cgroup/outer/memory.stat", "anon 2500\ninactive_file 400\nactive_file 100\n");
  EXPECT_EQ(free_memory(root.path()), 2500);

  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1500\n");
  EXPECT_EQ(free_memory(root.path()), 500);
}

TEST(LastLevelCache, CountsEachCacheOnceHoweverManyCpusShareIt) {
  const ScratchFolder root;
  EXPECT_EQ(last_level_cache_bytes(root.path()), 0);
  for (const char* cpu : {"0", "1", "2"}) {
    const std::string caches = std::string("sys/devices/system/cpu/cpu") + cpu + "/cache/";
    root.write(caches + "index0/level", "2\n");
    root.write(caches + "index0/size", "512K\n");
    root.write(caches + "index0/shared_cpu_list", cpu);
    root.write(caches + "index1/level", "3\n");
    root.write(caches + "index1/size", "32768K\n");
    root.write(caches + "index1/shared_cpu_list", *cpu == '2' ? "2\n" : "0-1\n");
  }
  EXPECT_EQ(last_level_cache_bytes(root.path()), 64 << 20);
}

TEST(Process, GetsItsEnvironmentChanged) {
  Process shell({{"sh", "-c", "echo \"$ADDED ${HOME-unset}\""}, {"ADDED=yes", "HOME"}});
  EXPECT_EQ(shell.read_line(kPatience), "yes unset");
  EXPECT_EQ(shell.read_line(kPatience), std::nullopt);
  EXPECT_TRUE(shell.output_ended());
}

TEST(Process, AnswersOnlyWhenResumed) {
  Process echo({{"cat"}, {}});
  echo.pause();
  siginfo_t state{};
  ASSERT_EQ(waitid(P_PID, echo.id(), &state, WSTOPPED | WNOWAIT), 0);
  EXPECT_EQ(state.si_code, CLD_STOPPED);
  echo.write_line("hello");
  echo.resume();
  EXPECT_EQ(echo.read_line(kPatience), "hello");
}

// The child ignores the hang-up that an orphaned, stopped group gets, and never reads its input.
TEST(Process, DiesWithItsParentEvenWhenPaused) {
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);  // so that the orphan comes to us
  for (const int cause : {SIGINT, SIGKILL}) {
    const pid_t parent = fork();
    if (parent == 0) {
      std::signal(SIGINT, SIG_DFL);
      Process child({{"sh", "-c", "trap '' HUP; echo ready; exec sleep 100"}, {}});
      child.read_line(kPatience);
      child.pause();
      std::raise(cause);
      _exit(0);
    }
    int status = 0;
    ASSERT_EQ(waitpid(parent, &status, 0), parent);
    ASSERT_GT(wait(&status), 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

}  // namespace
}  // namespace tilemul::bench
