#include "team.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "runtime.hpp"

namespace tilemul::ggml {

struct Board {
  // The threads that are not wanted do not hold the leader up, so they may miss an announcement.
  // Hence it says in one word whom it is for, and only those threads read the fields after it.
  struct alignas(8) Announcement {
    std::uint32_t number;
    std::uint32_t threads;  // 0 dismisses them all
  };

  void work(int thread, int threads) const {
    for (std::int64_t i = thread; i < count; i += threads) task(argument, i);
  }

  alignas(64) std::atomic<Announcement> latest;
  std::int64_t count;
  void (*task)(void*, std::int64_t);
  void* argument;
  alignas(64) std::atomic<int> still_working;
};

namespace {

// The others may read it after the leader has left the node, so it cannot be on the stack. ggml's
// barrier after each node keeps it from being reused too soon.
thread_local Board board_of_this_leader;

// Waits are short unless there are more threads than cores, and then the core is needed.
template <class Condition>
void wait_until(const Condition& holds) {
  constexpr int kSpinsBeforeYielding = 4096;
  for (int spins = 0; !holds(); spins = std::min(spins + 1, kSpinsBeforeYielding)) {
    if (spins == kSpinsBeforeYielding) std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace

void serve_leader(const ComputeParams& params) {
  runtime().host.barrier(params.threadpool);
  void* address = nullptr;
  std::memcpy(static_cast<void*>(&address), params.wdata, kTeamBytes);
  Board& board = *static_cast<Board*>(address);
  for (Board::Announcement heard{};;) {
    wait_until([&, previous = heard.number] {
      heard = board.latest.load(std::memory_order_acquire);
      return heard.number != previous;
    });
    if (heard.threads == 0) return;
    if (params.ith >= static_cast<int>(heard.threads)) continue;
    board.work(params.ith, params.nth);
    board.still_working.fetch_sub(1, std::memory_order_release);
  }
}

Leader::Leader(const ComputeParams& params)
    : params_(params),
      board_(board_of_this_leader),
      executor_{params.nth,
                [](void* self, std::int64_t count, void (*task)(void*, std::int64_t),
                   void* argument) { static_cast<Leader*>(self)->run(count, task, argument); },
                this} {}

Leader::~Leader() {
  announce(0);
}

void Leader::run(std::int64_t count, void (*task)(void*, std::int64_t), void* argument) {
  const auto threads = static_cast<int>(std::clamp<std::int64_t>(count, 1, params_.nth));
  board_.count = count;
  board_.task = task;
  board_.argument = argument;
  board_.still_working.store(threads - 1, std::memory_order_relaxed);
  announce(threads);
  board_.work(0, params_.nth);
  wait_until([&] { return board_.still_working.load(std::memory_order_acquire) == 0; });
}

void Leader::announce(std::uint32_t threads) {
  board_.latest.store({++announcements_, threads}, std::memory_order_release);
  if (announcements_ > 1) return;
  // The work buffer holds rubbish until now, so the others have waited in ggml's barrier.
  void* address = &board_;
  std::memcpy(params_.wdata, static_cast<void*>(&address), kTeamBytes);
  runtime().host.barrier(params_.threadpool);
}

}  // namespace tilemul::ggml
