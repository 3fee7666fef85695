// How work is shared among threads, whatever the weights are.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tilemul::cpu {

// A spinning thread needs several cache lines to cross between cores before it has started and
// reported back, which may take microseconds. So it takes this many cycles of work to repay one.
inline constexpr double kWorthAThread = 10000;
// And this many to repay taking an item from the queue.
inline constexpr double kWorthAnItem = 4000;

inline int workers_for(double cycles, std::int64_t most) {
  return static_cast<int>(std::clamp(cycles / kWorthAThread, 1.0, static_cast<double>(most)));
}

// For copies, which mostly wait for memory.
inline constexpr double kCyclesPerCopiedWeight = 0.15;

// Y is cut into blocks, which threads take whole. Those at the edges are smaller.
struct Blocking {
  std::int64_t block_rows = 0;
  std::int64_t block_columns = 0;
  std::int64_t row_blocks = 1;
  std::int64_t column_blocks = 1;
  // Inside a block, rows visit a group of columns at a time. A is prepared a band of rows at a
  // time.
  std::int64_t group_columns = 0;
  std::int64_t band_rows = 0;
  std::int64_t items = 1;  // in the queue
  int workers = 1;
};

}  // namespace tilemul::cpu
