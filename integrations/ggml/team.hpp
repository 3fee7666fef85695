// ggml's threads as tilemul's executor. A second pool would spin on the same cores, and halve the
// speed of generation.
//
// All threads enter a node together. The first leads: it calls tilemul, and hands out the tasks.
// The others serve it until they are dismissed.
#pragma once

#include <tilemul/tilemul.hpp>

#include "abi.hpp"

namespace tilemul::ggml {

// The part of a node's work buffer that a team needs.
inline constexpr std::size_t kTeamBytes = sizeof(void*);

// For work that each thread does on its own.
inline constexpr Executor kThisThread{
    1,
    [](void*, std::int64_t count, void (*task)(void*, std::int64_t), void* argument) {
      for (std::int64_t i = 0; i < count; ++i) task(argument, i);
    },
    nullptr};

void serve_leader(const ComputeParams& params);

struct Board;

class Leader {
 public:
  explicit Leader(const ComputeParams& params);
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader();

  const Executor* executor() const { return &executor_; }

 private:
  void run(std::int64_t count, void (*task)(void*, std::int64_t), void* argument);
  void announce(std::uint32_t threads);

  const ComputeParams& params_;
  Board& board_;
  Executor executor_;
  std::uint32_t announcements_ = 0;
};

}  // namespace tilemul::ggml
