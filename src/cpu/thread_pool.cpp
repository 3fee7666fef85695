#include "cpu/thread_pool.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/buffer.hpp"

namespace tilemul::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kWorkerPatience = std::chrono::microseconds(200);
// The caller's wait ends with the call, and waking it would add to the call's time.
constexpr auto kCallerPatience = std::chrono::milliseconds(2);
// By then, waking the workers costs a run of brief calls only a few percent if it ends at once.
constexpr auto kLongRun = std::chrono::microseconds(500);

// Counts the forks that led to this process.
std::atomic<unsigned> generation = 0;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // YIELD takes no time on a core with one thread
#endif
}

// Returns whether `ready` came true in time.
template <class Ready>
bool spin_until(const Ready& ready, Clock::duration patience) {
  Clock::time_point deadline{};
  while (true) {
    for (int i = 0; i < 256; ++i) {
      if (ready()) return true;
      pause_briefly();
    }
    const Clock::time_point now = Clock::now();
    if (deadline == Clock::time_point{}) deadline = now + patience;
    if (now > deadline) return false;
    // With more threads than cores, the one that is waited for may need this core.
    std::this_thread::yield();
  }
}

// Where threads wait for a condition on atomics: spinning first, and then asleep.
class WaitingRoom {
 public:
  // A thread that is woken too late for one call spins again, and so is in time for the next.
  template <class Ready>
  void wait(const Ready& ready, Clock::duration patience) {
    while (!spin_until(ready, patience)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (!ready()) wakeup_.wait(lock);
      --sleepers_;
    }
  }

  int sleepers() const { return sleepers_.load(std::memory_order_relaxed); }

  // Call after making the condition true. All accesses are sequentially consistent, so either this
  // sees the sleeper or the sleeper sees the condition.
  void wake(int count) {
    const int sleepers = sleepers_;
    if (sleepers == 0) return;
    { const std::lock_guard lock(mutex_); }
    if (count >= sleepers) {
      wakeup_.notify_all();
    } else {
      for (int i = 0; i < count; ++i) wakeup_.notify_one();
    }
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace

// The threads of one process.
class ThreadPool::Crew {
 public:
  explicit Crew(const CpuSet& cpus) : cpus_(cpus) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    idle_.wake(static_cast<int>(workers_.size()));
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_of_this_process() const { return generation_ == generation.load(); }

  void run(int count, Task task, void* argument, Length length) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      run_alone(count, task, argument);
      return;
    }
    hire(count - 1);
    const int awake = static_cast<int>(workers_.size()) - idle_.sleepers();
    if (length == Length::lengthy || awake >= count - 1) {
      share(count, task, argument, length == Length::lengthy);
    } else {
      const bool wake = continues_long_run();
      if (wake || awake > 0) {
        share(count, task, argument, wake);
      } else {
        run_alone(count, task, argument);
      }
      run_ended_ = Clock::now();
    }
    busy_.store(false, std::memory_order_release);
  }

 private:
  static void run_alone(int count, Task task, void* argument) {
    for (int i = 0; i < count; ++i) task(argument, i);
  }

  // A run is calls so close together that workers would stay awake between them.
  bool continues_long_run() {
    const Clock::time_point now = Clock::now();
    if (now - run_ended_ > kWorkerPatience) run_began_ = now;
    return now - run_began_ > kLongRun;
  }

  void share(int count, Task task, void* argument, bool wake) {
    task_ = task;
    argument_.store(argument, std::memory_order_relaxed);
    count_ = count;
    unfinished_.store(count - 1, std::memory_order_relaxed);
    if (wake) {
      if (idle_.sleepers() > 0) follow_main_thread();
      unclaimed_ = count - 1;
      idle_.wake(count - 1);
    } else {
      // The caller need not wait for the line to come from the workers that watch it.
      unclaimed_.store(count - 1, std::memory_order_release);
    }
    task(argument, 0);
    if (unfinished_ == 0) return;
    run_unclaimed_tasks();
    caller_.wait([&] { return unfinished_ == 0; }, kCallerPatience);
  }

  void hire(int count) noexcept {
    try {
      while (static_cast<int>(workers_.size()) < count) {
        confine(workers_.emplace_back([this] { work(); }), cpus_);
      }
    } catch (const std::exception&) {
      // The system has no more threads to give. The call runs on those that there are.
      return;
    }
  }

  // It may have been pinned for just a while. Looking costs little beside waking a sleeper.
  void follow_main_thread() {
    const CpuSet wider = cpus_ | cpus_of_main_thread();
    if (wider == cpus_) return;
    cpus_ = wider;
    for (std::thread& worker : workers_) confine(worker, cpus_);
  }

  void work() {
    while (!stopping_) {
      idle_.wait([&] { return unclaimed_ > 0 || stopping_; }, kWorkerPatience);
      // Each line from the caller's cache takes long, so these travel while the claim does.
      prefetch_lines(argument_.load(std::memory_order_relaxed), 2 * core::kCacheLine);
      run_unclaimed_tasks();
    }
  }

  // The job is read only after a claim, which keeps its caller from returning.
  void run_unclaimed_tasks() {
    for (int left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      task_(argument_.load(std::memory_order_relaxed), count_ - left);
      if (--unfinished_ == 0) caller_.wake(1);
      left = unclaimed_;
    }
  }

  const unsigned generation_ = generation;
  std::atomic<bool> busy_ = false;
  std::vector<std::thread> workers_;
  Clock::time_point run_began_;  // of brief calls that lacked workers
  Clock::time_point run_ended_;

  // One line carries a job to the workers, and another brings back its end.
  alignas(core::kCacheLine) std::atomic<int> unclaimed_ = 0;
  std::atomic<bool> stopping_ = false;
  int count_ = 0;
  Task task_ = nullptr;
  std::atomic<void*> argument_ = nullptr;
  alignas(core::kCacheLine) std::atomic<int> unfinished_ = 0;

  alignas(core::kCacheLine) WaitingRoom idle_;
  WaitingRoom caller_;
  CpuSet cpus_;
};

ThreadPool::ThreadPool() : generation_(generation), cpus_(cpus_of_process()) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++generation; }); });
}

// A parent's crew is abandoned: its threads do not exist here, and its locks may be held for good.
ThreadPool::~ThreadPool() {
  Crew* crew = crew_;
  if (crew != nullptr && crew->is_of_this_process()) delete crew;
}

ThreadPool::Crew& ThreadPool::crew() {
  Crew* crew = crew_.load(std::memory_order_acquire);
  if (crew != nullptr && crew->is_of_this_process()) return *crew;
  // The child of a fork is often given CPUs of its own.
  auto fresh = std::make_unique<Crew>(generation_ == generation ? cpus_ : cpus_of_process());
  return crew_.compare_exchange_strong(crew, fresh.get()) ? *fresh.release() : *crew;
}

void ThreadPool::run(int count, Task task, void* argument, Length length) {
  crew().run(count, task, argument, length);
}

}  // namespace tilemul::cpu
