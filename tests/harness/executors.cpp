#include "harness/executors.hpp"

#include <thread>
#include <vector>

namespace tilemul::test {

void HostExecutor::parallel_for(void* self, std::int64_t count, void (*task)(void*, std::int64_t),
                                void* argument) {
  auto& host = *static_cast<HostExecutor*>(self);
  host.tasks_run_ += count;
  if (host.order_ != Order::threaded) {
    for (std::int64_t i = 0; i < count; ++i) {
      task(argument, host.order_ == Order::forward ? i : count - 1 - i);
    }
    return;
  }
  const int num_threads = host.executor_.num_threads;
  std::vector<std::jthread> threads;
  threads.reserve(num_threads);
  for (int first = 0; first < num_threads; ++first) {
    threads.emplace_back([=] {
      for (std::int64_t i = first; i < count; i += num_threads) task(argument, i);
    });
  }
}

}  // namespace tilemul::test
