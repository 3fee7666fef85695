// Tells the user what share of a model the plug-in took. ggml does not say when loading has ended,
// so the line comes when the next graph is about to run.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "runtime.hpp"

namespace tilemul::ggml {

class Tally {
 public:
  explicit Tally(std::string instruction_set) : instruction_set_(std::move(instruction_set)) {}

  void count(const Tensor& matrix, bool is_taken) {
    const std::size_t bytes = runtime().host.nbytes(&matrix);
    const std::scoped_lock lock(mutex_);
    // llama.cpp asks twice about tied weights, and about all when it fits a model to the memory.
    if (matrix.name[0] != '\0' && !seen_.emplace(matrix.name.data(), bytes).second) return;
    offered_ += bytes;
    if (is_taken) taken_ += bytes;
    has_news_ = true;
  }

  void report_once() {
    if (!has_news_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(mutex_);
    if (!has_news_.exchange(false)) return;
    if (offered_ == 0) {
      say("was offered no weights. Repacking is off, or a GPU has them (see --no-repack and "
          "--no-host)");
    } else {
      say("took " + std::to_string(taken_ * 100 / offered_) + "% of the " +
          std::to_string((offered_ + (1 << 19)) >> 20) +
          " MiB of weights on the CPU, and runs them on " + instruction_set_);
    }
    seen_.clear();
    offered_ = taken_ = 0;
  }

 private:
  const std::string instruction_set_;
  std::atomic<bool> has_news_ = true;
  std::mutex mutex_;
  std::set<std::pair<std::string, std::size_t>> seen_;
  std::size_t offered_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace tilemul::ggml
