// The pool's workers may run on all of the process's CPUs, whoever starts them.
#include "cpu/affinity.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <latch>
#include <thread>

#include "cpu/team.hpp"
#include "cpu/thread_count.hpp"

namespace tilemul::test {
namespace {

int cpus_of_this_thread() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

class Pinned {
 public:
  Pinned() {
    sched_getaffinity(0, sizeof found_, &found_);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() { sched_setaffinity(0, sizeof found_, &found_); }

 private:
  cpu_set_t found_;
};

int cpus_of_a_worker(cpu::ThreadPool& pool) {
  // The worker cannot finish before the caller, which has by then set its CPUs.
  std::latch both(2);
  int count = 0;
  cpu::Team(pool, nullptr).run(2, [&](int task) {
    both.arrive_and_wait();
    if (task == 1) count = cpus_of_this_thread();
  });
  return count;
}

class ThreadAffinity : public ::testing::Test {
 protected:
  void SetUp() override {
    if (all_ < 2) GTEST_SKIP() << "there is only one CPU";
  }

  const int all_ = cpus_of_this_thread();
};

TEST_F(ThreadAffinity, APinnedThreadMakesTheFirstCall) {
  const int threads = cpu::default_thread_count();
  std::thread([&] {
    const Pinned pinned;
    EXPECT_EQ(cpu::default_thread_count(), threads);
    cpu::ThreadPool pool;
    EXPECT_EQ(cpus_of_a_worker(pool), all_);
    EXPECT_EQ(cpus_of_this_thread(), 1);
  }).join();
}

TEST_F(ThreadAffinity, TheMainThreadIsPinnedOnceThePoolIsMade) {
  cpu::ThreadPool pool;
  const Pinned pinned;
  EXPECT_EQ(cpus_of_a_worker(pool), all_);
}

// The loop would go on for ever if the workers kept their first CPUs.
TEST_F(ThreadAffinity, WorkersStayInAPinnedProcessUntilItIsSetFree) {
  auto pinned = std::make_unique<Pinned>();
  cpu::ThreadPool pool;
  EXPECT_EQ(cpus_of_a_worker(pool), 1);
  pinned.reset();
  while (cpus_of_a_worker(pool) != all_) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

}  // namespace
}  // namespace tilemul::test
