#include "cpu/gather.hpp"

#include <algorithm>
#include <new>
#include <numeric>
#include <span>
#include <utility>

#include "core/failure.hpp"
#include "cpu/block.hpp"
#include "cpu/quantized/prepare.hpp"
#include "cpu/quantized/worker.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {
namespace {

// The rows of one expert, or a band of them.
template <class GroupPlan>
struct Group {
  std::int64_t expert;
  std::int64_t first_row;  // among the sorted ones
  std::int64_t rows;
  std::int64_t first_item;  // these two count within the round
  std::int64_t first_prepared_row;
  GroupPlan plan;
};

template <class GroupPlan>
class Execution {
 public:
  Execution(const core::Gather& gather, const GatherPlan& plan, const Machine& machine,
            const Team& team, std::byte* scratch)
      : gather_(gather),
        plan_(plan),
        machine_(machine),
        team_(team),
        scratch_(scratch),
        rows_(reinterpret_cast<core::RowPlace*>(scratch + plan.rows)),
        starts_(reinterpret_cast<std::int64_t*>(scratch + plan.starts), gather.experts + 1),
        groups_(reinterpret_cast<Part*>(scratch + plan.groups), 0) {}

  void run() {
    sort_rows();
    core::Problem problem = gather_.problem;
    for (std::int64_t expert = 0; expert < gather_.experts; ++expert) {
      problem.m = starts_[expert + 1] - starts_[expert];
      problem.row_map = rows_ + starts_[expert];
      if (problem.m > 0) add_expert(expert, problem);
    }
    run_round();
  }

 private:
  using Part = Group<GroupPlan>;
  static constexpr bool kIsQuantized = std::is_same_v<GroupPlan, quantized::Plan>;

  // By counting. Filling from the back leaves each expert's start in its counter.
  void sort_rows() {
    const std::int64_t m = gather_.problem.m;
    std::ranges::fill(starts_, 0);
    for (std::int64_t row = 0; row < m; ++row) ++starts_[gather_.expert_of[row]];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (std::int64_t row = m - 1; row >= 0; --row) {
      rows_[--starts_[gather_.expert_of[row]]] = {
          .a = gather_.a_row_of ? (*gather_.a_row_of)[row] : row, .y = row};
    }
  }

  GroupPlan plan_for(const core::Problem& problem) const {
    // Twice its share of the threads, so that unequal groups still even out.
    const std::int64_t rows = std::min(problem.m, plan_.round_rows);
    const std::int64_t share = core::ceil_div(2 * rows * plan_.workers, plan_.round_rows);
    const int threads = plan_.workers == 1 ? 1 : static_cast<int>(std::max<std::int64_t>(share, 2));
    if constexpr (kIsQuantized) {
      return quantized::make_plan(problem, machine_, threads, plan_.round_rows);
    } else {
      return make_plan(problem, machine_, threads);
    }
  }

  // All its bands have one plan, since where they are cut depends on the threads.
  void add_expert(std::int64_t expert, const core::Problem& problem) {
    const GroupPlan plan = plan_for(problem);
    if (plan.scratch.size > plan_.worker_bytes) {
      core::fail(TILEMUL_INTERNAL_ERROR, problem.m,
                 " rows need more scratch memory than their bound");
    }
    const std::int64_t band_rows = kIsQuantized ? plan.band_rows : problem.m;
    for (std::int64_t row = 0; row < problem.m; row += band_rows) {
      if (round_rows_ + band_rows > plan_.round_rows || std::ssize(groups_) == plan_.round_groups) {
        run_round();
      }
      const std::int64_t rows = std::min(band_rows, problem.m - row);
      groups_ = {groups_.data(), groups_.size() + 1};
      new (&groups_.back()) Part{expert, starts_[expert] + row, rows, items_, round_rows_, plan};
      round_rows_ += band_rows;
      if constexpr (kIsQuantized) {
        items_ += plan.blocks_in(rows);
      } else {
        items_ += plan.items;
      }
    }
  }

  void run_round() {
    const int workers = static_cast<int>(std::min<std::int64_t>(plan_.workers, items_));
    if constexpr (kIsQuantized) prepare(workers);
    team_.share(items_, workers, scratch_, [&](int worker, const WorkQueue& queue) {
      core::Problem problem = gather_.problem;
      std::byte* memory = scratch_ + plan_.worker_memory + worker * plan_.worker_bytes;
      queue.drain(worker, [&](std::int64_t item) { run_item(item, problem, memory); });
    });
    groups_ = groups_.first(0);
    items_ = round_rows_ = 0;
  }

  void focus(core::Problem& problem, const Part& group) const {
    problem.m = group.rows;
    problem.row_map = rows_ + group.first_row;
  }

  std::byte* prepared_rows(const Part& group) const {
    return scratch_ + plan_.prepared +
           group.first_prepared_row * quantized::prepared_row_bytes(gather_.problem, machine_);
  }

  void prepare(int most_workers) const {
    const std::int64_t chunks = core::ceil_div(gather_.problem.k, quantized::kChunk);
    const int workers = quantized::preparing_workers(round_rows_ * gather_.problem.k, most_workers);
    team_.share(std::ssize(groups_) * chunks, workers, scratch_,
                [&](int worker, const WorkQueue& queue) {
                  core::Problem problem = gather_.problem;
                  queue.drain(worker, [&](std::int64_t item) {
                    const Part& group = groups_[item / chunks];
                    focus(problem, group);
                    quantized::prepare(problem, group.plan, *machine_.isa, 0, item % chunks, 0,
                                       group.rows, prepared_rows(group));
                  });
                });
  }

  void run_item(std::int64_t item, core::Problem& problem, std::byte* memory) const {
    const Part& group = *std::prev(std::upper_bound(
        groups_.begin(), groups_.end(), item,
        [](std::int64_t wanted, const Part& part) { return wanted < part.first_item; }));
    focus(problem, group);
    const auto of_expert = [&](Block block) {
      block.offsets = core::scaled(gather_.expert_strides, group.expert);
      return block;
    };
    const std::int64_t index = item - group.first_item;
    if constexpr (kIsQuantized) {
      quantized::Worker(problem, group.plan, *machine_.isa, memory)
          .compute(of_expert(block_at(problem, group.plan, group.rows, index)),
                   prepared_rows(group));
    } else {
      BlockWorker(problem, group.plan, *machine_.isa, memory)
          .compute(of_expert(block_at(problem, group.plan, index)));
    }
  }

  const core::Gather& gather_;
  const GatherPlan& plan_;
  const Machine& machine_;
  const Team& team_;
  std::byte* scratch_;
  core::RowPlace* rows_;
  std::span<std::int64_t> starts_;
  // Of the round that is being filled.
  std::span<Part> groups_;
  std::int64_t round_rows_ = 0;
  std::int64_t items_ = 0;
};

}  // namespace

GatherPlan::GatherPlan(const core::Gather& gather, const Machine& machine, int threads) {
  const core::Problem& problem = gather.problem;
  // At worst, each row has an expert of its own, whose weights come from memory.
  const double weights =
      static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k);
  workers = workers_for(weights * kCyclesPerCopiedWeight, threads);
  worker_bytes = problem.quantized ? quantized::most_worker_scratch(problem, machine)
                                   : most_worker_scratch(problem, machine);
  round_rows = problem.quantized
                   ? std::min(problem.m, quantized::band_capacity(problem, machine, workers))
                   : problem.m;
  round_groups = std::min(round_rows, gather.experts);

  std::int64_t end = WorkQueue::bytes_needed(workers);
  const auto reserve = [&](std::int64_t count, std::int64_t size) {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > (std::int64_t{1} << 58)) {
      throw std::bad_alloc();
    }
    return std::exchange(end, end + core::round_up(bytes, core::kCacheLine));
  };
  rows = reserve(problem.m, sizeof(core::RowPlace));
  starts = reserve(gather.experts + 1, sizeof(std::int64_t));
  groups = reserve(round_groups, std::max(sizeof(Group<Plan>), sizeof(Group<quantized::Plan>)));
  prepared =
      reserve(round_rows, problem.quantized ? quantized::prepared_row_bytes(problem, machine) : 0);
  worker_memory = reserve(workers, worker_bytes);
  scratch_bytes = end;
}

void execute(const core::Gather& gather, const GatherPlan& plan, const Machine& machine,
             const Team& team, std::byte* scratch) {
  if (gather.problem.quantized) {
    Execution<quantized::Plan>(gather, plan, machine, team, scratch).run();
  } else {
    Execution<Plan>(gather, plan, machine, team, scratch).run();
  }
}

}  // namespace tilemul::cpu
