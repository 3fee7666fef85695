#include "cpu/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/packing.hpp"
#include "cpu/partition.hpp"
#include "cpu/route.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::Problem;
using core::round_down;
using core::round_up;

constexpr std::int64_t kFloat = sizeof(float);
// Up to here, the weights take enough of the time to pay for prefetching them.
constexpr std::int64_t kPrefetchingRows = 128;
constexpr std::int64_t kMaxBlockRows = 1024;
// The hardware alone fetches rows of a streaming A at full speed, if they are this long.
constexpr std::int64_t kStreamingDepth = 4096;

std::int64_t weight_size(const Problem& problem) {
  return formats::size_of(problem.b.type);
}

// Larger blocks would gain nothing, and would break the bound on scratch memory.
std::int64_t usable_l2(const Machine& machine) {
  return std::min<std::int64_t>(machine.caches.l2, 2 << 20);
}

struct DepthRules {
  std::int64_t longest_chunk;
  std::int64_t shortest_segment;
};

DepthRules depth_rules(const Problem& problem, const Machine& machine, const Plan& plan) {
  // A strip of A takes 6 KB of L1, or twice that where the tile is wide and so sooner done with its
  // sums. Weights that are prefetched are better taken in shallow chunks, whose rows are longer.
  const bool wide =
      machine.isa->lanes >= kPanel && (problem.b_is_packed || problem.m > kPrefetchingRows);
  // Tiles take longer still to store their sums, so their strip gets two thirds of their 48 KB.
  const std::int64_t row_size = plan.on_tiles ? (32 << 10) / plan.tallest_strip
                                : wide        ? 2048
                                              : 1024;
  const std::int64_t panel_chunk = row_size / plan.staged_size();
  if (problem.b_is_packed) return {panel_chunk, 2048};
  if (plan.streams_a) {
    // Memory likes long runs, and a chunk of B takes a quarter of L2.
    const std::int64_t step = round_up(problem.n, kPanel) * plan.staged_size();
    return {std::clamp(usable_l2(machine) / 4 / step, panel_chunk, kStreamingDepth), 8192};
  }
  switch (plan.route) {
    case Route::dot:
      // Memory likes long runs, but a group that several strips read must stay in L2.
      if (problem.m == 1) return {16384, 4096};
      return {problem.m <= 4 || problem.b.type != Type::f32 ? 4096 : 1024, 4096};
    case Route::swept:
      // Each segment leaves a whole block of sums to be added. A shallow K still gets two, since
      // threads share rows of the weights better than columns.
      return {1024, std::max(std::clamp<std::int64_t>(problem.k / 2, 96, 256), 64 * problem.m)};
    case Route::streamed: {
      // Each row of a chunk is a stream of its own, and prefetchers follow about 8, unless the rows
      // are so short that they make one.
      const std::int64_t row_bytes = std::max(std::abs(problem.b.row_stride), core::kCacheLine);
      return {std::clamp<std::int64_t>(round_down(32768 / row_bytes, 8), 8, panel_chunk), 256};
    }
    default: {
      // Only a small result needs K to feed many threads.
      const bool small_result = problem.m * problem.n * problem.batch.count() <= 256L * 512;
      return {panel_chunk, small_result ? 2048 : 32768};
    }
  }
}

void cut_depth(std::int64_t k, DepthRules rules, Plan& plan) {
  plan.chunk = plan.segment = std::max<std::int64_t>(k, 1);
  if (k <= std::min(rules.longest_chunk, rules.shortest_segment)) return;
  // Few enough to bound the partial results, and a power of two, which threads share evenly.
  constexpr std::uint64_t kMaxSegments = 64;
  const auto wanted = static_cast<std::int64_t>(
      std::bit_floor(std::clamp<std::uint64_t>(k / rules.shortest_segment, 1, kMaxSegments)));
  // Equal chunks, so that K = 2050 does not pay a whole pass for its last two.
  const std::int64_t share = ceil_div(k, wanted);
  plan.chunk = round_up(ceil_div(share, ceil_div(share, rules.longest_chunk)),
                        plan.route == Route::dot || plan.on_tiles ? plan.kernels[0].depth_step : 8);
  plan.segment = round_up(share, plan.chunk);
  plan.segments = ceil_div(k, plan.segment);
}

// A ragged panel of dense weights is read in place, on into the next row, except in a chunk where
// that would pass their end. Where that chunk is much of the work, it is made as short as can be.
std::int64_t last_chunk(const Problem& problem, const Plan& plan) {
  const bool dense = problem.b.row_stride == problem.n * weight_size(problem);
  const bool worthwhile = plan.route == Route::streamed && problem.k > plan.chunk;
  return worthwhile && dense && problem.n % kPanel != 0 ? ceil_div(kPanel, problem.n) : 0;
}

// Dot tiles and the epilogue's vectors both write whole, so a group that ended inside one would
// spoil the sums of the next.
std::int64_t dot_multiple(const Plan& plan) {
  return plan.kernels.back().columns == 3 ? 24 : kPanel;
}

std::int64_t column_multiple(const Problem& problem, const Plan& plan) {
  if (plan.route == Route::dot) return dot_multiple(plan);
  if (problem.m <= kVeryFewRows) return kWidestTile;
  // An outer kernel loses less on a narrow last tile than threads do on unequal blocks.
  return plan.route == Route::swept ? plan.kernels.back().columns : kPanel;
}

// Packed panels lie K apart. If that is a multiple of a large power of two, the chunks that a block
// reads again and again share a few sets of L2, and may fill three quarters of its 16 ways.
std::int64_t columns_without_conflicts(const Problem& problem, const Machine& machine) {
  const std::int64_t way = machine.caches.l2 / 16;
  const std::int64_t stride = packed_offset(problem.b.type, problem.k, 0, kPanel);
  return 12 * kPanel * way / std::gcd(stride, way);
}

// Tiles outrun L3, so a block's sums must stay in L2. It is about square, and they take half.
std::int64_t tile_block_rows(const Machine& machine) {
  const std::int64_t strip = machine.isa->pairs->kernels[0].rows;
  const auto side = static_cast<std::int64_t>(std::sqrt(usable_l2(machine) / 2 / kFloat));
  return std::max(round_down(side, strip), strip);
}

BlockRules tile_block_rules(const Problem& problem, const Machine& machine, const Plan& plan) {
  const std::int64_t rows = tile_block_rows(machine);
  const std::int64_t width = plan.kernels[0].columns;
  // The sums, this chunk of the weights and the next fill three quarters of L2.
  const std::int64_t column_bytes = rows * kFloat + 2 * plan.chunk * plan.staged_size();
  std::int64_t columns = round_down(usable_l2(machine) * 3 / 4 / column_bytes, width);
  if (problem.b_is_packed) columns = std::min(columns, columns_without_conflicts(problem, machine));
  if (plan.streams_a) columns = round_up(problem.n, width);
  return {.max_rows = rows,
          .max_columns = std::max(columns, width),
          .row_multiple = plan.tallest_strip,
          .column_multiple = width,
          .per_multiply = cycles_per_multiply(*machine.isa, true),
          .per_a_element = 0.2,  // half the bytes of a widened one
          .per_b_element = 0.125 + (plan.route == Route::staged ? 0.2 : 0),
          .per_b_run = problem.b.rows_are_contiguous() ? 100.0 : 0.0};
}

BlockRules block_rules(const Problem& problem, const Machine& machine, const Plan& plan) {
  if (plan.on_tiles) return tile_block_rules(problem, machine, plan);
  const std::int64_t l2 = usable_l2(machine);
  BlockRules rules{.max_rows = round_up(kMaxBlockRows, plan.tallest_strip),
                   .max_columns = 0,
                   .row_multiple = plan.tallest_strip,
                   .column_multiple = column_multiple(problem, plan),
                   .per_multiply = cycles_per_multiply(*machine.isa, plan.in_pairs),
                   .per_a_element = 0.4,
                   .per_b_element = static_cast<double>(weight_size(problem)) / 16,
                   .per_b_run = problem.b.rows_are_contiguous() ? 100.0 : 0.0};
  if (has_few_rows(problem, machine)) {
    // The sums stay in L2, and all rows share one reading of the weights.
    rules.max_columns = std::min<std::int64_t>(l2 / 4 / kFloat / problem.m, 8192);
    // Threads had better share the rows where Y outweighs the weights, or is one tile wide.
    const bool small = problem.k < kWidestTile || problem.n <= kWidestTile;
    const bool divisible = problem.m >= 2 * plan.tallest_strip && plan.route != Route::swept;
    if (!small || !divisible) rules.row_multiple = problem.m;
  } else {
    // A chunk of a block's weights fills half of L2, or less if the next is on its way there.
    const bool sharing = plan.route == Route::staged && problem.m <= kPrefetchingRows;
    const std::int64_t bytes = sharing && l2 > 512 << 10 ? l2 / 4 : l2 / 2;
    rules.max_columns = std::min<std::int64_t>(bytes / plan.staged_size() / plan.chunk, 1024);
    if (plan.route == Route::staged) rules.per_b_element += 0.2;
    if (plan.route == Route::packed) {
      rules.max_columns = std::min(rules.max_columns, columns_without_conflicts(problem, machine));
    }
  }
  rules.max_columns =
      std::max(round_down(rules.max_columns, rules.column_multiple), rules.column_multiple);
  return rules;
}

std::int64_t group_columns(const Problem& problem, const Machine& machine, const Plan& plan) {
  if (!has_few_rows(problem, machine) || plan.route == Route::streamed ||
      plan.route == Route::swept) {
    return plan.block_columns;
  }
  // The strips after the first should find a group in L1, or failing that in L2.
  const bool staged = plan.route == Route::staged;
  const std::int64_t bytes = staged ? machine.caches.l1 / 2 : machine.caches.l1;
  const std::int64_t fitting =
      bytes / (plan.chunk * (staged ? plan.staged_size() : weight_size(problem)));
  const std::int64_t multiple = plan.route == Route::dot ? dot_multiple(plan) : kWidestTile;
  return std::min(std::max(round_down(fitting, multiple), multiple), plan.block_columns);
}

bool should_prefetch(const Problem& problem, const Machine& machine, const Plan& plan) {
  // Sweep kernels have their own way.
  if (plan.route == Route::swept) return false;
  if (plan.block_rows > kPrefetchingRows && !plan.on_tiles) return false;
  const std::int64_t width = plan.streams_a ? problem.m : problem.n;
  const double bytes = static_cast<double>(problem.batch.count()) * static_cast<double>(problem.k) *
                       static_cast<double>(width * weight_size(problem));
  // Weights that fit in the L2 of a core or two are probably there.
  if (bytes <= static_cast<double>(machine.caches.l2 * std::min(plan.workers, 2))) return false;
  if (plan.on_tiles) return !plan.streams_a || problem.k < kStreamingDepth;
  // The cores that have tiles fetch one stream at two thirds the speed of four. The requests of a
  // vector kernel are one stream, and its reads are several, if each is as long as a page.
  const bool paged_streams =
      plan.route == Route::packed ||
      (plan.route == Route::dot && plan.chunk * weight_size(problem) >= 4096);
  if (has_tiles(machine) && paged_streams && problem.m <= 4) return false;
  // The hardware does better alone on long streams that are read once, except that wide vectors
  // leave time for requests, which pay with several rows or with weights in memory.
  const bool long_streams = plan.chunk * weight_size(problem) >= 2048;
  const bool read_once = plan.route == Route::dot ? problem.m <= plan.tallest_strip && long_streams
                                                  : plan.route == Route::packed && problem.m == 1;
  if (!read_once) return true;
  return machine.isa->lanes >= kPanel &&
         (problem.m > 1 || 2 * bytes > static_cast<double>(machine.caches.l3));
}

void choose_inner_loops(const Problem& problem, const Machine& machine, Plan& plan) {
  plan.group_columns = group_columns(problem, machine, plan);
  // Rows of A that are not contiguous are staged many at a time, to use whole cache lines.
  const std::int64_t strips = problem.a.rows_are_contiguous() || plan.on_tiles ? 1 : 16;
  plan.band_rows = has_few_rows(problem, machine)
                       ? plan.block_rows
                       : std::min(plan.tallest_strip * strips, plan.block_rows);
  // In place, rows may be misaligned or share one set of L1. An outer kernel's few rows survive
  // that, but not beside a dot kernel's weights, and the many rows of a sweep or a tile do not.
  const bool usable_in_place = (plan.in_pairs ? problem.k % 2 == 0 : problem.a.type == Type::f32) &&
                               problem.a.rows_are_contiguous() && problem.row_map == nullptr;
  const bool crowded =
      plan.on_tiles || (plan.kernels[0].family != Family::outer && problem.k >= 256);
  const bool worth_copying = crowded && problem.m > 4 && plan.block_columns > 4 * kPanel;
  plan.stage_a = !usable_in_place || (worth_copying && !plan.streams_a);
  plan.aligned_a_stays = plan.on_tiles && usable_in_place &&
                         problem.a.row_stride % core::kCacheLine == 0 &&
                         problem.a.row_stride % 2048 != 0;
  plan.prefetch = should_prefetch(problem, machine, plan);
  const bool simple_epilogue =
      problem.activation == core::Activation::none &&
      (!problem.has_bias || problem.bias.row_stride == 0 || problem.m == 1);
  plan.kernels_write_y = plan.kernels[0].family == Family::outer && plan.segments == 1 &&
                         simple_epilogue && problem.y.rows_are_contiguous() &&
                         problem.row_map == nullptr;
}

// An odd number of cache lines, so that rows fall into different sets of the cache.
std::int64_t padded_stride(std::int64_t floats) {
  return (ceil_div(floats, kPanel) | 1) * kPanel;
}

void lay_out_scratch(const Problem& problem, Plan& plan) {
  const std::int64_t words =
      ceil_div(plan.chunk * plan.staged_size(), kFloat);  // in a staged chunk
  plan.a_stride = padded_stride(words) * kFloat;
  plan.sums_stride = padded_stride(plan.block_columns + (plan.route == Route::dot ? kPanel : 0));
  plan.keeps_all_sums = problem.k > plan.chunk;
  const std::int64_t strip_bytes =
      std::min(plan.block_rows, plan.tallest_strip) * plan.sums_stride * kFloat;
  const std::int64_t sums_bytes =
      plan.keeps_all_sums ? plan.block_rows * plan.sums_stride * kFloat : strip_bytes;
  std::int64_t staged_columns = 0;
  if (plan.route == Route::staged) staged_columns = round_up(plan.group_columns, kPanel);
  if (plan.route == Route::streamed || plan.route == Route::swept) staged_columns = kPanel;

  WorkerScratch& scratch = plan.scratch;
  scratch.b = plan.stage_a ? plan.band_rows * plan.a_stride : 0;
  scratch.running_sums = scratch.b + staged_columns * words * kFloat;
  scratch.sums = scratch.running_sums + (plan.route == Route::swept ? strip_bytes : 0);
  scratch.total = scratch.sums + (plan.split_k ? 0 : sums_bytes);
  scratch.bias = scratch.total + (plan.segments > 1 && !plan.split_k ? sums_bytes : 0);
  scratch.size =
      scratch.bias + (plan.kernels_write_y && problem.has_bias ? plan.sums_stride * kFloat : 0);
  if (plan.workers > 1) scratch.size = apart_by_pages(scratch.size);
  plan.partial_bytes = plan.split_k ? sums_bytes : 0;
}

}  // namespace

std::int64_t Plan::scratch_bytes() const {
  return WorkQueue::bytes_needed(workers) + workers * scratch.size + items * partial_bytes;
}

Plan make_plan(const Problem& problem, const Machine& machine, int threads) {
  Plan plan;
  choose_kernels(problem, machine, plan);
  cut_depth(problem.k, depth_rules(problem, machine, plan), plan);
  plan.last_chunk = last_chunk(problem, plan);
  partition(problem, block_rules(problem, machine, plan), threads, plan);
  choose_inner_loops(problem, machine, plan);
  lay_out_scratch(problem, plan);
  return plan;
}

std::int64_t most_worker_scratch(const Problem& problem, const Machine& machine) {
  // One thread takes the largest blocks. Among many rows scratch grows with them, except that a
  // smaller result may have segments, and so its sums twice.
  Problem part = problem;
  const std::int64_t any_rows = 0;
  part.row_map = &any_rows;
  part.m =
      std::min(problem.m, uses_tiles(part, machine) ? tile_block_rows(machine) : kMaxBlockRows);
  std::int64_t most =
      has_few_rows(part, machine) ? 0 : 2 * make_plan(part, machine, 1).scratch.size;
  for (part.m = 1; part.m <= problem.m && has_few_rows(part, machine); ++part.m) {
    most = std::max(most, make_plan(part, machine, 1).scratch.size);
  }
  return apart_by_pages(most);
}

}  // namespace tilemul::cpu
