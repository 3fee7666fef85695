#pragma once

#include <tilemul/tilemul.hpp>

#include <cstdint>

namespace tilemul::test {

// A host's executor, which takes all the freedom that the interface gives it.
class HostExecutor {
 public:
  enum class Order { forward, reversed, threaded };

  // Only a threaded one really has `num_threads` threads, and they are new for each loop.
  HostExecutor(Order order, int num_threads)
      : order_(order), executor_{num_threads, parallel_for, this} {}
  HostExecutor(const HostExecutor&) = delete;
  HostExecutor& operator=(const HostExecutor&) = delete;

  const Executor* get() const { return &executor_; }
  std::int64_t tasks_run() const { return tasks_run_; }

 private:
  static void parallel_for(void* self, std::int64_t count, void (*task)(void*, std::int64_t),
                           void* argument);

  Order order_;
  Executor executor_;
  std::int64_t tasks_run_ = 0;
};

}  // namespace tilemul::test
