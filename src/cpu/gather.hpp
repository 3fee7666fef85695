// Runs a gather_matmul. The rows are sorted by expert, each expert's rows get a plan of their own,
// and the blocks of all those plans share one queue. For quantised weights A must be prepared, so
// the experts go in rounds, each with as many rows as a band may have.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/gather.hpp"
#include "cpu/machine.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu {

// What is known before the index is read. Memory is given as offsets in bytes, after the queue.
struct GatherPlan {
  GatherPlan(const core::Gather& gather, const Machine& machine, int threads);

  int workers;
  std::int64_t round_rows;
  std::int64_t round_groups;
  std::int64_t rows;      // in the order of their experts
  std::int64_t starts;    // where each expert's begin
  std::int64_t groups;    // those of a round
  std::int64_t prepared;  // a round of A, if the weights are quantised
  std::int64_t worker_memory;
  std::int64_t worker_bytes;
  std::int64_t scratch_bytes;
};

// `scratch` starts on a cache line.
void execute(const core::Gather& gather, const GatherPlan& plan, const Machine& machine,
             const Team& team, std::byte* scratch);

}  // namespace tilemul::cpu
