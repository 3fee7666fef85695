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

// Counts the forks that led to this process.
std::atomic<unsigned> generation = 0;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns whether `ready` came true within the time that waking a sleeper would repay.
template <class Ready>
bool spin_until(const Ready& ready) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPatience = std::chrono::microseconds(200);
  Clock::time_point deadline{};
  while (true) {
    for (int i = 0; i < 256; ++i) {
      if (ready()) return true;
      pause_briefly();
    }
    const Clock::time_point now = Clock::now();
    if (deadline == Clock::time_point{}) deadline = now + kPatience;
    if (now > deadline) return false;
    // With more threads than cores, the one that is waited for may need this core.
    std::this_thread::yield();
  }
}

// Where threads wait for a condition on atomics: spinning first, and then asleep.
class WaitingRoom {
 public:
  template <class Ready>
  void wait(const Ready& ready) {
    if (spin_until(ready)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wakeup_.wait(lock, ready);
    --sleepers_;
  }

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
  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    idle_.wake(static_cast<int>(workers_.size()));
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_of_this_process() const { return generation_ == generation.load(); }

  void run(int count, Task task, void* argument) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      for (int i = 0; i < count; ++i) task(argument, i);
      return;
    }
    hire(count - 1);
    task_ = task;
    argument_ = argument;
    count_ = count;
    unfinished_.store(count - 1, std::memory_order_relaxed);
    unclaimed_ = count - 1;
    idle_.wake(count - 1);
    task(argument, 0);
    run_unclaimed_tasks();
    caller_.wait([&] { return unfinished_ == 0; });
    busy_.store(false, std::memory_order_release);
  }

 private:
  void hire(int count) noexcept {
    try {
      while (static_cast<int>(workers_.size()) < count) workers_.emplace_back([this] { work(); });
    } catch (const std::exception&) {
      // The system has no more threads to give. The call runs on those that there are.
      return;
    }
  }

  void work() {
    while (!stopping_) {
      idle_.wait([&] { return unclaimed_ > 0 || stopping_; });
      run_unclaimed_tasks();
    }
  }

  // The job is read only after a claim, which keeps its caller from returning.
  void run_unclaimed_tasks() {
    for (int left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      task_(argument_, count_ - left);
      if (--unfinished_ == 0) caller_.wake(1);
      left = unclaimed_;
    }
  }

  const unsigned generation_ = generation;
  std::atomic<bool> busy_ = false;
  std::vector<std::thread> workers_;

  // One line carries a job to the workers, and another brings back its end.
  alignas(core::kCacheLine) std::atomic<int> unclaimed_ = 0;
  std::atomic<bool> stopping_ = false;
  int count_ = 0;
  Task task_ = nullptr;
  void* argument_ = nullptr;
  alignas(core::kCacheLine) std::atomic<int> unfinished_ = 0;

  alignas(core::kCacheLine) WaitingRoom idle_;
  WaitingRoom caller_;
};

ThreadPool::ThreadPool() {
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
  auto fresh = std::make_unique<Crew>();
  return crew_.compare_exchange_strong(crew, fresh.get()) ? *fresh.release() : *crew;
}

void ThreadPool::run(int count, Task task, void* argument) {
  crew().run(count, task, argument);
}

}  // namespace tilemul::cpu
