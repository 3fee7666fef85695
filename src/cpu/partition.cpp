#include "cpu/partition.hpp"

#include <algorithm>
#include <utility>

#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::round_up;

constexpr double kPerResult = 0.25;
constexpr double kPerBlock = 200;
// Handing work to a spinning thread and hearing back takes about a microsecond.
constexpr double kWorthAThread = 8000;

constexpr double kMaxPartialBytesPerThread = 4 << 20;

// Cores differ in speed from moment to moment, so the rest wait for a part of the last item. The
// more there are, the likelier a slow one.
double straggler_share(int workers) {
  return std::min(0.025 * workers, 0.25);
}

struct Grid {
  std::int64_t rows;
  std::int64_t columns;
  bool split_k;
};

class Partitioner {
 public:
  Partitioner(const core::Problem& problem, const BlockRules& rules, const Plan& plan)
      : problem_(problem), rules_(rules), plan_(plan) {}

  // Equal blocks, as near to these counts as the multiples allow.
  Grid grid(std::int64_t row_blocks, std::int64_t column_blocks, bool split_k) const {
    const auto side = [](std::int64_t length, std::int64_t blocks, std::int64_t multiple) {
      return blocks == 1 ? length : std::min(length, round_up(ceil_div(length, blocks), multiple));
    };
    return {side(problem_.m, row_blocks, rules_.row_multiple),
            side(problem_.n, column_blocks, rules_.column_multiple), split_k};
  }

  std::int64_t fewest_row_blocks() const { return ceil_div(problem_.m, rules_.max_rows); }
  std::int64_t fewest_column_blocks() const { return ceil_div(problem_.n, rules_.max_columns); }

  double cost(std::int64_t block_rows, std::int64_t block_columns, std::int64_t block_depth) const {
    const auto rows = static_cast<double>(block_rows);
    const auto columns = static_cast<double>(block_columns);
    const double per_k = rows * columns * rules_.per_multiply + rows * rules_.per_a_element +
                         columns * rules_.per_b_element +
                         (block_columns < problem_.n ? rules_.per_b_run : 0);
    return per_k * static_cast<double>(block_depth) + rows * columns * kPerResult + kPerBlock;
  }

  // The grid on which `workers` would finish soonest.
  Grid search(int workers) const {
    Grid best = grid(fewest_row_blocks(), fewest_column_blocks(), false);
    if (static_cast<double>(problem_.batch.count()) * blocks(best) >= 16.0 * workers) return best;
    double best_time = finishing_time(best, workers);
    const std::int64_t most_row_blocks =
        std::min<std::int64_t>(ceil_div(problem_.m, rules_.row_multiple), workers * 16L);
    for (const bool split_k : {false, true}) {
      if (split_k && !may_split_k(workers)) break;
      const std::int64_t copies = problem_.batch.count() * (split_k ? plan_.segments : 1);
      for (std::int64_t row_blocks = fewest_row_blocks(); row_blocks <= most_row_blocks;
           row_blocks += ceil_div(row_blocks, 3)) {
        std::int64_t tried = 0;
        for (const std::int64_t rounds : {1, 2, 3, 4, 8, 16}) {
          const std::int64_t column_blocks =
              std::max(fewest_column_blocks(), rounds * workers / (copies * row_blocks));
          if (std::exchange(tried, column_blocks) == column_blocks) continue;
          const Grid candidate = grid(row_blocks, column_blocks, split_k);
          const double time = finishing_time(candidate, workers);
          if (time < best_time) {
            best = candidate;
            best_time = time;
          }
        }
      }
    }
    return best;
  }

 private:
  double blocks(const Grid& grid) const {
    return static_cast<double>(ceil_div(problem_.m, grid.rows) *
                               ceil_div(problem_.n, grid.columns));
  }

  double results() const {
    return static_cast<double>(problem_.batch.count()) * static_cast<double>(problem_.m) *
           static_cast<double>(round_up(problem_.n, kPanel));
  }

  bool may_split_k(int workers) const {
    if (problem_.row_map != nullptr) return false;  // an expert's blocks share a queue with others
    return plan_.segments > 1 && results() * 4 * static_cast<double>(plan_.segments) <=
                                     kMaxPartialBytesPerThread * workers;
  }

  double finishing_time(const Grid& grid, int workers) const {
    const std::int64_t splits = grid.split_k ? plan_.segments : 1;
    const auto items = static_cast<std::int64_t>(blocks(grid)) * problem_.batch.count() * splits;
    const double item = cost(grid.rows, grid.columns, grid.split_k ? plan_.segment : problem_.k);
    const double reduction =
        grid.split_k ? 1000 + results() * static_cast<double>(splits) * 0.5 / workers : 0;
    return (static_cast<double>(ceil_div(items, workers)) + straggler_share(workers)) * item +
           reduction;
  }

  const core::Problem& problem_;
  const BlockRules& rules_;
  const Plan& plan_;
};

}  // namespace

void partition(const core::Problem& problem, const BlockRules& rules, int threads, Plan& plan) {
  const Partitioner partitioner(problem, rules, plan);
  const std::int64_t matrices = problem.batch.count();
  const double matrix_cost = partitioner.cost(
      problem.m, plan.route == Route::dot ? problem.n : round_up(problem.n, kPanel), problem.k);
  const double useful = matrix_cost * static_cast<double>(matrices) / kWorthAThread;
  const int workers = static_cast<int>(std::clamp(useful, 1.0, static_cast<double>(threads)));

  const Grid grid = workers > 1 ? partitioner.search(workers)
                                : partitioner.grid(partitioner.fewest_row_blocks(),
                                                   partitioner.fewest_column_blocks(), false);
  plan.block_rows = grid.rows;
  plan.block_columns = grid.columns;
  plan.row_blocks = ceil_div(problem.m, grid.rows);
  plan.column_blocks = ceil_div(problem.n, grid.columns);
  plan.split_k = grid.split_k;

  const std::int64_t per_matrix =
      plan.row_blocks * plan.column_blocks * (grid.split_k ? plan.segments : 1);
  if (per_matrix == 1 && matrices > 1) {
    // Small matrices go in groups, so that the queue costs little beside them.
    plan.matrices_per_item = static_cast<std::int64_t>(std::max(1.0, 4000 / matrix_cost));
  }
  plan.items = per_matrix * ceil_div(matrices, plan.matrices_per_item);
  plan.workers = static_cast<int>(std::min<std::int64_t>(workers, plan.items));
}

}  // namespace tilemul::cpu
