// Threads for the command's own untimed work.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace tilemul::bench {

// Calls work(first, count) for each piece of [0, total). All but the last are `piece` long.
template <class Work>
void for_each_piece(std::int64_t total, std::int64_t piece, int threads, const Work& work) {
  std::atomic<std::int64_t> next = 0;
  const auto drain = [&] {
    for (std::int64_t first = 0; (first = next.fetch_add(piece)) < total;) {
      work(first, std::min(piece, total - first));
    }
  };
  std::vector<std::jthread> helpers;
  for (std::int64_t i = 1; i < threads && i * piece < total; ++i) helpers.emplace_back(drain);
  drain();
}

}  // namespace tilemul::bench
