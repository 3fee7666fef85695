#include "cpu/execute.hpp"

#include <algorithm>

#include "cpu/block.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {
namespace {

std::int64_t block_count(const core::Problem& problem, const Plan& plan) {
  return problem.batch.count() * plan.row_blocks * plan.column_blocks;
}

// A plan for several workers.
class Execution {
 public:
  Execution(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
            const Team& team, std::byte* scratch)
      : problem_(problem),
        plan_(plan),
        isa_(isa),
        team_(team),
        queue_memory_(scratch),
        worker_memory_(scratch + WorkQueue::bytes_needed(plan.workers)),
        partials_(worker_memory_ + plan.workers * plan.scratch.size),
        blocks_(block_count(problem, plan)) {}

  void run() const {
    team_.share(plan_.items, plan_.workers, queue_memory_,
                [*this](int index, const WorkQueue& queue) { work(queue, index); });
    if (plan_.split_k) reduce();
  }

 private:
  void work(const WorkQueue& queue, int index) const {
    prefetch_lines(&plan_, sizeof plan_);
    // Of the batch, which comes last, only the start is used.
    prefetch_lines(&problem_, sizeof problem_ - sizeof problem_.batch + core::kCacheLine);
    BlockWorker worker(problem_, plan_, isa_, worker_memory_ + index * plan_.scratch.size);
    queue.drain(index, [&](std::int64_t item) { run_item(worker, item); });
  }

  float* partial(std::int64_t item) const {
    return reinterpret_cast<float*>(partials_ + item * plan_.partial_bytes);
  }

  void run_item(BlockWorker& worker, std::int64_t item) const {
    if (plan_.split_k) {
      worker.compute_segment(block_at(problem_, plan_, item % blocks_), item / blocks_,
                             partial(item));
      return;
    }
    const std::int64_t first = item * plan_.matrices_per_item;
    const std::int64_t end = std::min(blocks_, first + plan_.matrices_per_item);
    for (std::int64_t index = first; index < end; ++index) {
      worker.compute(block_at(problem_, plan_, index));
    }
  }

  // Adds the segments in the order that a single thread would, one row of a block at a time.
  void reduce() const {
    constexpr double kCyclesPerByte = 0.3;  // most come from another core
    const auto bytes = static_cast<double>(plan_.items * plan_.partial_bytes);
    team_.share(blocks_ * plan_.block_rows, workers_for(bytes * kCyclesPerByte, plan_.workers),
                queue_memory_, [&](std::int64_t item) {
                  reduce_row(item / plan_.block_rows, item % plan_.block_rows);
                });
  }

  void reduce_row(std::int64_t index, std::int64_t row) const {
    const Block block = block_at(problem_, plan_, index);
    if (row >= block.rows) return;
    const auto sums_of = [&](std::int64_t segment) {
      return Sums{partial(segment * blocks_ + index) + row * plan_.sums_stride, 0};
    };
    for (std::int64_t segment = 1; segment < plan_.segments; ++segment) {
      isa_.add(sums_of(0), sums_of(segment), 1, block.columns);
    }
    finish_rows(problem_, isa_, {block.offsets, block.row + row, block.column, 1, block.columns},
                sums_of(0));
  }

  const core::Problem& problem_;
  const Plan& plan_;
  const InstructionSet& isa_;
  const Team& team_;
  std::byte* queue_memory_;
  std::byte* worker_memory_;
  std::byte* partials_;
  std::int64_t blocks_;
};

}  // namespace

void execute(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             const Team& team, std::byte* scratch) {
  if (plan.workers > 1) {
    Execution(problem, plan, isa, team, scratch).run();
    return;
  }
  BlockWorker worker(problem, plan, isa, scratch);
  const std::int64_t blocks = block_count(problem, plan);
  for (std::int64_t index = 0; index < blocks; ++index)
    worker.compute(block_at(problem, plan, index));
}

}  // namespace tilemul::cpu
