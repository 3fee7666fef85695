#include "cpu/mx/execute.hpp"

#include <algorithm>

#include "cpu/mx/prepare.hpp"
#include "cpu/mx/worker.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu::mx {
namespace {

void prepare_all(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
                 const Team& team, std::byte* queue_memory, std::byte* prepared) {
  core::Batch distinct;
  for (int i = 0; i < problem.batch.rank(); ++i) {
    if (problem.batch.axis(i).strides.a != 0) distinct.append(problem.batch.axis(i));
  }
  const std::int64_t chunks = core::ceil_div(problem.k, kChunk);
  const std::int64_t bands = core::ceil_div(problem.m, kPanel);
  const int workers = preparing_workers(plan.a_matrices * problem.m * problem.k, plan.workers);
  const WorkQueue queue(plan.a_matrices * bands * chunks, workers, queue_memory);
  team.run(workers, [&](int worker) {
    queue.drain(worker, [&](std::int64_t item) {
      const std::int64_t row = item / chunks % bands * kPanel;
      const std::int64_t matrix = item / chunks / bands;
      prepare(problem, plan, isa, distinct.offsets(matrix).a, item % chunks, row,
              std::min(problem.m, row + kPanel), prepared + matrix * plan.a_matrix_bytes);
    });
  });
}

// Which of the prepared matrices belongs to this matrix of the batch.
std::int64_t prepared_index(const core::Batch& batch, std::int64_t matrix) {
  std::int64_t index = 0;
  std::int64_t stride = 1;
  for (int i = batch.rank() - 1; i >= 0; matrix /= batch.axis(i--).extent) {
    if (batch.axis(i).strides.a == 0) continue;
    index += matrix % batch.axis(i).extent * stride;
    stride *= batch.axis(i).extent;
  }
  return index;
}

}  // namespace

void execute(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             const Team& team, std::byte* scratch) {
  std::byte* prepared = scratch + WorkQueue::bytes_needed(plan.workers);
  std::byte* worker_memory = scratch + (plan.scratch_bytes() - plan.workers * plan.scratch.size);
  prepare_all(problem, plan, isa, team, scratch, prepared);

  const std::int64_t per_matrix = plan.row_blocks * plan.column_blocks;
  const WorkQueue queue(plan.items, plan.workers, scratch);
  team.run(plan.workers, [&](int index) {
    const Worker worker(problem, plan, isa, worker_memory + index * plan.scratch.size);
    queue.drain(index, [&](std::int64_t item) {
      const std::int64_t matrix = item / per_matrix;
      Block block = block_at(problem, plan, item % per_matrix);
      block.offsets = problem.batch.offsets(matrix);
      worker.compute(block, prepared + prepared_index(problem.batch, matrix) * plan.a_matrix_bytes);
    });
  });
}

}  // namespace tilemul::cpu::mx
