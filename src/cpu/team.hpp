// The threads of one call: the host's executor if it lent one, and otherwise the pool.
#pragma once

#include <tilemul/tilemul.h>

#include <concepts>
#include <cstdint>

#include "cpu/float_mode.hpp"
#include "cpu/thread_pool.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {

class Team {
 public:
  Team(ThreadPool& pool, const tilemul_executor* executor,
       ThreadPool::Length length = ThreadPool::Length::lengthy,
       Subnormals subnormals = Subnormals::honoured)
      : pool_(pool), executor_(executor), length_(length), subnormals_(subnormals) {}

  // Calls body(worker) for each worker in [0, workers), in the standard floating-point mode. They
  // may run one after another, so none may wait for another.
  template <class Body>
  void run(int workers, const Body& body) const {
    struct Job {
      Subnormals subnormals;
      Body body;
    } job{subnormals_, body};
    const ThreadPool::Task task = [](void* argument, std::int64_t worker) {
      Job& shared = *static_cast<Job*>(argument);
      const StandardFloatMode mode(shared.subnormals);
      shared.body(static_cast<int>(worker));
    };
    if (workers == 1) {
      task(&job, 0);
    } else if (executor_ != nullptr) {
      executor_->parallel_for(executor_->self, workers, task, &job);
    } else {
      pool_.run(workers, task, &job, length_);
    }
  }

  // Shares out items through a WorkQueue in `memory`. It calls body(item) for each, or else, for
  // workers that have something to set up, body(worker, queue), which drains it.
  template <class Body>
  void share(std::int64_t items, int workers, std::byte* memory, const Body& body) const {
    // By value: each pointer that a worker follows back to the caller's stack is a slow miss.
    run(workers, [queue = WorkQueue(items, workers, memory), body](int worker) {
      if constexpr (std::invocable<Body, std::int64_t>) {
        queue.drain(worker, body);
      } else {
        body(worker, queue);
      }
    });
  }

 private:
  ThreadPool& pool_;
  const tilemul_executor* executor_;
  ThreadPool::Length length_;
  Subnormals subnormals_;
};

}  // namespace tilemul::cpu
