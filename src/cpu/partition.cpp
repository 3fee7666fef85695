#include "cpu/partition.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::round_up;

constexpr double kPerResult = 0.25;
constexpr double kPerBlock = 200;

// A thread keeps at least kWorthAThread for itself, and hands over no less than this part of that,
// or asking would cost it more than it saves.
constexpr double kLeastRelief = 0.2;

// An operand of up to this size probably lies in a core's own cache.
constexpr double kCachedBytes = 512 << 10;
// Y then lies with whoever read it last, and another core waits for each line that it writes.
constexpr double kPerCachedResultByte = 1.2;

// Where whole tiles are too few to go round, narrower and slower ones may still finish sooner.
constexpr double kTolerableDelay = 1.15;
constexpr double kNarrowTileCost = 1.1;

constexpr double kMaxPartialBytesPerThread = 4 << 20;

// Cores differ in speed from moment to moment, so the rest wait for a part of the last item. The
// more there are, the likelier a slow one.
double straggler_share(int workers) {
  return std::min(0.025 * workers, 0.25);
}

double real(std::int64_t count) {
  return static_cast<double>(count);
}

// One side of Y, cut into blocks. The last may be smaller.
struct Cut {
  std::int64_t size;
  std::int64_t count;
};

Cut cut_by_size(std::int64_t length, std::int64_t size) {
  return size >= length ? Cut{length, 1} : Cut{size, ceil_div(length, size)};
}

// As near to this many equal blocks as the multiple allows.
Cut cut_equally(std::int64_t length, std::int64_t count, std::int64_t multiple) {
  return cut_by_size(length, count == 1 ? length : round_up(ceil_div(length, count), multiple));
}

Cut cut_to_fit(std::int64_t length, std::int64_t most, std::int64_t multiple) {
  return cut_equally(length, length <= most ? 1 : ceil_div(length, most), multiple);
}

// In two, where the first has about this share. It stays whole if it is a single multiple.
Cut cut_unequally(std::int64_t length, double share, std::int64_t multiple) {
  const std::int64_t units = ceil_div(length, multiple);
  const std::int64_t first =
      std::min<std::int64_t>(std::llround(share * real(length) / real(multiple)), units - 1);
  return cut_by_size(length, std::max(first, ceil_div(units, 2)) * multiple);
}

struct Grid {
  Cut rows;
  Cut columns;
  bool split_k = false;
  std::int64_t matrices_per_item = 1;

  std::int64_t blocks() const { return rows.count * columns.count; }
};

class Partitioner {
 public:
  Partitioner(const core::Problem& problem, const BlockRules& rules, const Plan& plan)
      : problem_(problem), rules_(rules), plan_(plan), matrices_(problem.batch.count()) {}

  // The largest blocks that the caches allow.
  Grid coarsest() const {
    return {cut_to_fit(problem_.m, rules_.max_rows, rules_.row_multiple),
            cut_to_fit(problem_.n, rules_.max_columns, rules_.column_multiple)};
  }

  // Of a product that is small enough for threads to be in doubt. Memory serves one core half as
  // fast as the rules expect, and its own caches twice as fast.
  double cost_alone() const {
    const std::int64_t n = plan_.route == Route::dot ? problem_.n : round_up(problem_.n, kPanel);
    const double weights = real(n) * real(problem_.k) * rules_.per_b_element;
    return real(matrices_) *
           (cost(problem_.m, n, problem_.k) + (is_layer(problem_) ? weights : -weights / 2));
  }

  // Then one core writes Y sooner than two could pass its lines between them.
  bool is_bound_by_cached_result(double cost) const {
    const double bytes = results() * real(formats::size_of(problem_.y.type));
    return bytes <= kCachedBytes && cost < bytes * kPerCachedResultByte / 4;
  }

  // Two items, of which the caller's has about this share of the work.
  std::optional<Grid> unequal_halves(double share) const {
    const Grid whole = coarsest();
    if (whole.blocks() > 1) return std::nullopt;
    if (matrices_ > 1)
      return Grid{whole.rows, whole.columns, false, cut_unequally(matrices_, share, 1).size};
    const Grid by_rows{cut_unequally(problem_.m, share, rules_.row_multiple), whole.columns};
    const Grid by_columns{whole.rows, cut_unequally(problem_.n, share, rules_.column_multiple)};
    if (by_rows.blocks() == 1 && by_columns.blocks() == 1) return std::nullopt;
    if (by_rows.blocks() == 1) return by_columns;
    const auto miss = [&](const Grid& grid) {
      return std::abs(item_cost(grid) - share * item_cost(whole));
    };
    return by_columns.blocks() > 1 && miss(by_columns) < miss(by_rows) ? by_columns : by_rows;
  }

  // The grid on which `workers` would finish soonest.
  Grid search(int workers) const {
    const Grid start = coarsest();
    if (real(matrices_) * real(start.blocks()) >= 16.0 * workers) return grouped(start, workers);
    Choice best{start, finishing_time(start, workers)};
    improve(best, start, rules_.column_multiple, workers);
    const bool narrowable = rules_.column_multiple > kPanel && rules_.column_multiple % kPanel == 0;
    if (narrowable && best.time > kTolerableDelay * least_time(best.grid, workers))
      improve(best, start, kPanel, workers);
    return grouped(best.grid, workers);
  }

 private:
  struct Choice {
    Grid grid;
    double time;
  };

  // Tries grids whose items come to just under a whole number of rounds.
  void improve(Choice& best, const Grid& start, std::int64_t column_multiple, int workers) const {
    for (const bool split_k : {false, true}) {
      if (split_k && !may_split_k(workers)) break;
      const std::int64_t copies = matrices_ * (split_k ? plan_.segments : 1);
      for (Cut rows = start.rows; rows.count <= 16L * workers; rows = finer(rows)) {
        if (least_time({rows, start.columns, split_k}, workers) >= best.time) break;
        std::int64_t tried = 0;
        for (const std::int64_t rounds : {1, 2, 3, 4, 5, 6, 8, 16}) {
          const std::int64_t count =
              std::max(start.columns.count, rounds * workers / (copies * rows.count));
          if (std::exchange(tried, count) == count) continue;
          const Grid grid{rows, cut_equally(problem_.n, count, column_multiple), split_k};
          if (least_time(grid, workers) >= best.time) break;
          if (const double time = finishing_time(grid, workers); time < best.time)
            best = {grid, time};
        }
        if (rows.size <= rules_.row_multiple) break;
      }
    }
  }

  // The next cut of the rows to try.
  Cut finer(Cut rows) const {
    const Cut next =
        cut_equally(problem_.m, rows.count + ceil_div(rows.count, 8), rules_.row_multiple);
    return next.size < rows.size ? next : cut_by_size(problem_.m, rows.size - rules_.row_multiple);
  }

  // Small matrices go in groups, so that the queue costs little beside them.
  Grid grouped(Grid grid, int workers) const {
    if (grid.blocks() > 1 || grid.split_k) return grid;
    const double fitting =
        std::min(kWorthAnItem / item_cost(grid), real(matrices_) / (4 * workers));
    grid.matrices_per_item = static_cast<std::int64_t>(std::max(1.0, fitting));
    return grid;
  }

  double cost(std::int64_t block_rows, std::int64_t block_columns, std::int64_t block_depth) const {
    const double rows = real(block_rows);
    const double columns = real(block_columns);
    const double per_k = rows * columns * rules_.per_multiply + rows * rules_.per_a_element +
                         columns * rules_.per_b_element +
                         (block_columns < problem_.n ? rules_.per_b_run : 0);
    return per_k * real(block_depth) + rows * columns * kPerResult + kPerBlock;
  }

  double item_cost(const Grid& grid) const {
    const double slowed = grid.columns.count > 1 && grid.columns.size % rules_.column_multiple != 0
                              ? kNarrowTileCost
                              : 1;
    return slowed *
           cost(grid.rows.size, grid.columns.size, grid.split_k ? plan_.segment : problem_.k);
  }

  double results() const {
    return real(matrices_) * real(problem_.m) * real(round_up(problem_.n, kPanel));
  }

  bool may_split_k(int workers) const {
    if (problem_.row_map != nullptr) return false;  // an expert's blocks share a queue with others
    return plan_.segments > 1 &&
           results() * 4 * real(plan_.segments) <= kMaxPartialBytesPerThread * workers;
  }

  double reduction_time(const Grid& grid, int workers) const {
    return grid.split_k ? 1000 + results() * real(plan_.segments) * 0.5 / workers : 0;
  }

  // If the work were shared perfectly. It only grows as blocks are cut, which ends the search.
  double least_time(const Grid& grid, int workers) const {
    const double m = real(problem_.m);
    const double n = real(problem_.n);
    const double per_k = m * n * rules_.per_multiply +
                         m * real(grid.columns.count) * rules_.per_a_element +
                         n * real(grid.rows.count) * rules_.per_b_element +
                         (grid.columns.count > 1 ? real(grid.blocks()) * rules_.per_b_run : 0);
    const double matrix =
        per_k * real(problem_.k) + m * n * kPerResult + real(grid.blocks()) * kPerBlock;
    return matrix * real(matrices_) / workers + reduction_time(grid, workers);
  }

  double finishing_time(const Grid& grid, int workers) const {
    const std::int64_t items = grid.blocks() * matrices_ * (grid.split_k ? plan_.segments : 1);
    const double item = item_cost(grid);
    // Small blocks at the edges shorten the rounds, but no worker ends more than an item late.
    const double rounds =
        std::min(real(ceil_div(items, workers)) * item, least_time(grid, workers) + item);
    double time = rounds + straggler_share(workers) * item;
    // Where writing an item may take longer than computing it, smaller ones let the core that has
    // Y's lines take more of them.
    const double result_size = real(formats::size_of(problem_.y.type));
    if (results() * result_size <= kCachedBytes) {
      time += std::max(
          0.0,
          real(grid.rows.size * grid.columns.size) * result_size * kPerCachedResultByte - item);
    }
    return time + reduction_time(grid, workers);
  }

  const core::Problem& problem_;
  const BlockRules& rules_;
  const Plan& plan_;
  std::int64_t matrices_;
};

// The rules' costs are those of a core or two. Many share the bandwidth of the outer cache and of
// memory, which then limits them more than the wait at the start of a run does.
BlockRules under_contention(BlockRules rules, int workers) {
  const double crowding = std::clamp(workers / 2.0, 1.0, 2.0);
  rules.per_a_element *= crowding;
  rules.per_b_element *= crowding;
  rules.per_b_run /= std::clamp(workers - 1, 1, 8);
  return rules;
}

void adopt(const Grid& grid, std::int64_t matrices, int workers, Plan& plan) {
  plan.block_rows = grid.rows.size;
  plan.block_columns = grid.columns.size;
  plan.row_blocks = grid.rows.count;
  plan.column_blocks = grid.columns.count;
  plan.split_k = grid.split_k;
  plan.matrices_per_item = grid.matrices_per_item;
  const std::int64_t groups =
      grid.matrices_per_item == 1 ? matrices : ceil_div(matrices, grid.matrices_per_item);
  plan.items = groups * grid.blocks() * (grid.split_k ? plan.segments : 1);
  plan.workers = static_cast<int>(std::min<std::int64_t>(workers, plan.items));
}

}  // namespace

void partition(const core::Problem& problem, const BlockRules& rules, int threads, Plan& plan) {
  const Partitioner partitioner(problem, rules, plan);
  const std::int64_t matrices = problem.batch.count();
  const double cost = threads > 1 ? partitioner.cost_alone() : 0;
  if (cost < (1 + kLeastRelief) * kWorthAThread || partitioner.is_bound_by_cached_result(cost)) {
    adopt(partitioner.coarsest(), matrices, 1, plan);
    return;
  }
  // The second thread starts late, so at first it gets only what the caller has too much of. Equal
  // halves would also make a product quicker than the smaller ones that stay on one thread.
  if (cost < 2 * kWorthAThread) {
    if (const std::optional<Grid> halves = partitioner.unequal_halves(kWorthAThread / cost)) {
      adopt(*halves, matrices, 2, plan);
      return;
    }
  }
  const int workers = std::max(workers_for(cost, threads), 2);
  BlockRules adjusted = under_contention(rules, workers);
  // Few rows can only share out their columns, and a run of cached weights starts with little wait.
  const double weights = real(matrices) * real(problem.n) * real(problem.k);
  const bool cached = weights * real(formats::size_of(problem.b.type)) <= kCachedBytes;
  if (cached && problem.m <= rules.row_multiple) adjusted.per_b_run /= 8;
  adopt(Partitioner(problem, adjusted, plan).search(workers), matrices, workers, plan);
}

}  // namespace tilemul::cpu
