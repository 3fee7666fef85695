// The library's own threads.
//
// They start when a call first needs them, and the caller works too. A call ends when its tasks
// are done, not when every worker has shown up, so a worker that is asleep or descheduled costs
// nothing. Idle workers spin briefly, to bridge the gap between a model's layers, and then sleep.
//
// Waking a sleeper costs the caller tens of microseconds, and it arrives later still. So a brief
// call takes only the workers that are awake, unless it is one of a long run of calls.
//
// The pool serves one call at a time. A second caller runs its tasks itself: it is already one of
// several threads. The child of a fork starts afresh.
//
// Workers may run on all of the process's CPUs, however the thread that starts them is pinned.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/buffer.hpp"
#include "cpu/affinity.hpp"
#include "cpu/prefetcher.hpp"

namespace tilemul::cpu {

// Asks for all the lines at once, where reading them from another core's cache would wait for each
// in turn. The memory need not exist.
inline void prefetch_lines(const void* data, std::int64_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(data);
  for (std::int64_t offset = 0; offset < bytes + core::kCacheLine; offset += core::kCacheLine) {
    Prefetcher::fetch(first + offset);
  }
}

class ThreadPool {
 public:
  using Task = void (*)(void* argument, std::int64_t index);

  // A call is brief if one thread might finish it before a sleeper could repay being woken.
  enum class Length { brief, lengthy };

  ThreadPool();
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Runs task(argument, i) for each i in [0, count), on up to `count` threads. Task 0 is the
  // caller's.
  void run(int count, Task task, void* argument, Length length);

 private:
  class Crew;
  Crew& crew();

  unsigned generation_;  // of the process that made the pool
  CpuSet cpus_;          // that it had then
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace tilemul::cpu
