#include "cpu/plan.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/partition.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::Problem;
using core::round_down;
using core::round_up;

// Up to here, widening the weights in registers for each strip beats staging them once.
constexpr std::int64_t kFewRows = 32;
// The columns that every dot tile, and every outer tile, divides.
constexpr std::int64_t kDotMultiple = 24;
constexpr std::int64_t kWidestTile = 64;
// Bounds the partial results, and the length of the last sum.
constexpr std::int64_t kMaxSegments = 64;

Route choose_route(const Problem& problem, const Machine& machine) {
  const Matrix& b = problem.b;
  const bool few_rows = problem.m <= kFewRows;
  if (problem.b_is_packed) return few_rows || b.type == Type::f32 ? Route::packed : Route::staged;
  if (const Kernel* forced = machine.forced; forced != nullptr && forced->weights == b.type) {
    if (forced->family == Family::dot && b.columns_are_contiguous()) return Route::dot;
    if (forced->family == Family::outer && b.rows_are_contiguous()) return Route::streamed;
  }
  if (!few_rows) return Route::staged;
  if (b.rows_are_contiguous() && (problem.n > 1 || !b.columns_are_contiguous())) {
    return Route::streamed;
  }
  // Summing lanes costs each row a fixed amount, and transposing costs each k.
  const bool deep = problem.m <= 4 || problem.k >= 12 * problem.m || problem.n < kPanel;
  return b.columns_are_contiguous() && deep ? Route::dot : Route::staged;
}

void choose_kernels(const Problem& problem, const Machine& machine, Plan& plan) {
  const Family family = plan.route == Route::dot ? Family::dot : Family::outer;
  const Type weights = plan.route == Route::staged ? Type::f32 : problem.b.type;
  plan.kernels = machine.kernels(family, weights);
  plan.edge_kernels = machine.kernels(Family::outer, Type::f32);
  if (const Kernel* forced = machine.forced;
      forced != nullptr && forced->family == family && forced->weights == weights) {
    plan.kernels = plan.kernels.first(static_cast<std::size_t>(forced->rows));
  }
}

struct DepthRules {
  std::int64_t longest_chunk;
  std::int64_t shortest_segment;
};

DepthRules depth_rules(const Problem& problem, const Machine& machine, Route route) {
  const std::int64_t kPanelChunk = 256;
  if (problem.b_is_packed) return {kPanelChunk, 2048};
  if (route == Route::dot) {
    // A strip's rows of A fill half of L1.
    const std::int64_t rows = std::min<std::int64_t>(problem.m, 4);
    const std::int64_t chunk = std::clamp<std::int64_t>(machine.caches.l1 / 8 / rows, 256, 4096);
    return {round_down(chunk, kPanel), 4096};
  }
  if (route == Route::streamed) {
    // Each row of a chunk is a stream of its own, unless the rows are so short that they are one.
    const std::int64_t row_bytes = problem.n * formats::size_of(problem.b.type);
    const std::int64_t streams = problem.m <= 3 ? 8 : 16;
    return {std::clamp<std::int64_t>(round_down(16384 / row_bytes, 8), streams, kPanelChunk), 512};
  }
  // Only a small result needs K to feed many threads.
  const bool small_result = problem.m * problem.n * problem.batch.count() <= 256 * 512;
  return {kPanelChunk, small_result ? 2048 : 32768};
}

void cut_depth(std::int64_t k, DepthRules rules, Plan& plan) {
  plan.chunk = plan.segment = std::max<std::int64_t>(k, 1);
  if (k <= rules.longest_chunk) return;
  // Equal chunks, so that K = 2050 does not pay a whole pass for its last two.
  const std::int64_t multiple = std::min(rules.longest_chunk, kPanel);
  plan.chunk = round_up(ceil_div(k, ceil_div(k, rules.longest_chunk)), multiple);
  const std::int64_t wanted = std::clamp<std::int64_t>(k / rules.shortest_segment, 1, kMaxSegments);
  plan.segment = round_up(ceil_div(k, wanted), plan.chunk);
  plan.segments = ceil_div(k, plan.segment);
}

BlockRules block_rules(const Problem& problem, const Machine& machine, const Plan& plan) {
  const auto tile_rows = static_cast<std::int64_t>(plan.kernels.size());
  const auto weight_bytes = static_cast<double>(formats::size_of(problem.b.type));
  const std::int64_t l2 = std::min<std::int64_t>(machine.caches.l2, 2 << 20);
  BlockRules rules{.max_rows = round_up(1024, tile_rows),
                   .max_columns = 0,
                   .row_multiple = tile_rows,
                   .column_multiple = problem.m <= 3 ? kWidestTile : kPanel,
                   .per_multiply = 0.5 / machine.isa->lanes,
                   .per_a_element = 0.25,
                   .per_b_element = weight_bytes / 16,
                   .per_b_run = 0};
  if (problem.m > kFewRows || plan.route == Route::staged) {
    // A chunk of a block's weights fills half of L2.
    rules.max_columns = std::min<std::int64_t>(l2 / 2 / 4 / plan.chunk, 1024) * 100 / 100;
    rules.per_b_element += 0.2;
  } else {
    // The sums stay in L2, beside this step's weights and the next's.
    rules.max_columns = std::min<std::int64_t>(l2 / 8 / 4 / problem.m, 4096);
    rules.max_columns = rules.max_columns;
    rules.row_multiple = problem.m;
  }
  if (plan.route == Route::dot) rules.column_multiple = kDotMultiple;
  if (problem.b.rows_are_contiguous()) rules.per_b_run = 16;
  rules.max_columns =
      std::max(round_down(rules.max_columns, rules.column_multiple), rules.column_multiple);
  return rules;
}

void choose_inner_loops(const Problem& problem, const Machine& machine, Plan& plan) {
  const auto tile_rows = static_cast<std::int64_t>(plan.kernels.size());
  const std::int64_t weight_size = formats::size_of(problem.b.type);
  plan.group_columns = plan.block_columns;
  if (plan.block_rows <= kFewRows && (plan.route == Route::dot || plan.route == Route::packed)) {
    const std::int64_t multiple = plan.route == Route::dot ? kDotMultiple : kWidestTile;
    const std::int64_t fitting = machine.caches.l1 / (plan.chunk * weight_size);
    plan.group_columns = std::max(round_down(fitting, multiple), multiple);
  }
  // Rows of A that are not contiguous are staged many at a time, to use whole cache lines.
  const bool one_band = plan.group_columns < plan.block_columns || plan.block_rows <= kFewRows;
  plan.band_rows =
      one_band ? plan.block_rows : tile_rows * (problem.a.rows_are_contiguous() ? 1 : 16);
  plan.band_rows = std::min(plan.band_rows, plan.block_rows);

  const bool usable_in_place = problem.a.type == Type::f32 && problem.a.rows_are_contiguous();
  plan.stage_a = !usable_in_place || (problem.m > 4 && plan.block_columns > 4 * kPanel);
  // Weights that fit in L2 are probably there.
  const double weights = static_cast<double>(problem.batch.count()) *
                         static_cast<double>(problem.k) *
                         static_cast<double>(problem.n * weight_size);
  plan.prefetch = weights > static_cast<double>(machine.caches.l2);
}

// An odd number of cache lines, so that rows fall into different sets of the cache.
std::int64_t padded_stride(std::int64_t floats) {
  return (ceil_div(floats, kPanel) | 1) * kPanel;
}

void lay_out_scratch(const Problem& problem, Plan& plan) {
  constexpr std::int64_t kFloat = sizeof(float);
  plan.a_stride = padded_stride(plan.chunk);
  plan.sums_stride = padded_stride(plan.block_columns + (plan.route == Route::dot ? kPanel : 0));
  plan.keeps_all_sums = problem.k > plan.chunk;
  const std::int64_t sums_rows =
      plan.keeps_all_sums ? plan.block_rows : std::min<std::int64_t>(plan.block_rows, kMaxTileRows);
  const std::int64_t sums_bytes = sums_rows * plan.sums_stride * kFloat;
  std::int64_t staged_columns = 0;
  if (plan.route == Route::staged) staged_columns = round_up(plan.block_columns, kPanel);
  if (plan.route == Route::streamed) staged_columns = kPanel;

  WorkerScratch& scratch = plan.scratch;
  scratch.b = plan.stage_a ? plan.band_rows * plan.a_stride * kFloat : 0;
  scratch.sums = scratch.b + staged_columns * plan.chunk * kFloat;
  scratch.total = scratch.sums + (plan.split_k ? 0 : sums_bytes);
  scratch.size = scratch.total + (plan.segments > 1 && !plan.split_k ? sums_bytes : 0);
  // Apart by whole pages, or one worker's prefetches would take lines from the next.
  if (plan.workers > 1) scratch.size = round_up(scratch.size, 4096) + 4096;
  plan.partial_bytes = plan.split_k ? sums_bytes : 0;
}

}  // namespace

std::int64_t Plan::scratch_bytes() const {
  return WorkQueue::bytes_needed(workers) + workers * scratch.size + items * partial_bytes;
}

bool better_transposed(const Problem& problem) {
  if (problem.b_is_packed || problem.m == 1) return false;
  // The large operand should be the one that is read in place, and its side should fill the lanes.
  if (problem.n < kPanel || problem.m < kPanel) return problem.n < problem.m && problem.m >= kPanel;
  return !problem.y.rows_are_contiguous() && problem.y.columns_are_contiguous() &&
         problem.m > kFewRows;
}

Plan make_plan(const Problem& problem, const Machine& machine, int threads) {
  Plan plan;
  plan.route = choose_route(problem, machine);
  choose_kernels(problem, machine, plan);
  cut_depth(problem.k, depth_rules(problem, machine, plan.route), plan);
  partition(problem, block_rules(problem, machine, plan), threads, plan);
  choose_inner_loops(problem, machine, plan);
  lay_out_scratch(problem, plan);
  return plan;
}

}  // namespace tilemul::cpu
