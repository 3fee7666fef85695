// Runs a gather_matmul. The rows are sorted by expert, each expert's rows get a plan of their own,
// and the blocks of all those plans share one queue.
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
  std::int64_t rows;      // in the order of their experts
  std::int64_t starts;    // where each expert's begin
  std::int64_t groups;    // one for each expert that has rows
  std::int64_t prepared;  // A, if the weights are MXFP4
  std::int64_t worker_memory;
  std::int64_t worker_bytes;
  std::int64_t scratch_bytes;
};

// `scratch` starts on a cache line.
void execute(const core::Gather& gather, const GatherPlan& plan, const Machine& machine,
             const Team& team, std::byte* scratch);

}  // namespace tilemul::cpu
