// Cuts a product into blocks and shares them among threads. Nothing here affects a result's bits.
#pragma once

#include <cstdint>

#include "cpu/plan.hpp"

namespace tilemul::cpu {

// One B for all rows is a layer's weights. A model's other layers push them out of the caches
// between calls, however small they are. A batch of small matrices was more likely just computed.
inline bool is_layer(const core::Problem& problem) {
  return problem.batch.count() == 1;
}

// What a route asks of its blocks, and roughly what they cost it, in cycles.
struct BlockRules {
  std::int64_t max_rows;
  std::int64_t max_columns;
  std::int64_t row_multiple;
  std::int64_t column_multiple;
  double per_multiply;
  double per_a_element;  // paid again by each block of columns
  double per_b_element;  // paid again by each block of rows
  double per_b_run;      // for each k of a block, where rows of B are read in pieces
};

// Sets the plan's blocks, items and workers. Its segments must be set.
void partition(const core::Problem& problem, const BlockRules& rules, int threads, Plan& plan);

}  // namespace tilemul::cpu
