// The library's own threads.
//
// They start when a call first needs them, and the caller works too. A call ends when its tasks
// are done, not when every worker has shown up, so a worker that is asleep or descheduled costs
// nothing. Idle workers spin briefly, to bridge the gap between a model's layers, and then sleep.
//
// The pool serves one call at a time. A second caller runs its tasks itself: it is already one of
// several threads. The child of a fork starts afresh.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilemul::cpu {

class ThreadPool {
 public:
  using Task = void (*)(void* argument, std::int64_t index);

  ThreadPool();
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Runs task(argument, i) for each i in [0, count), on up to `count` threads. Task 0 is the
  // caller's.
  void run(int count, Task task, void* argument);

 private:
  class Crew;
  Crew& crew();

  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace tilemul::cpu
