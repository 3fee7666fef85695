#include "cpu/plan.hpp"

#include <algorithm>
#include <cmath>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/depth.hpp"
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
constexpr std::int64_t kMaxBlockRows = 1024;

std::int64_t weight_size(const Problem& problem) {
  return formats::size_of(problem.b.type);
}

// Larger blocks would gain nothing, and would break the bound on scratch memory.
std::int64_t usable_l2(const Machine& machine) {
  return std::min<std::int64_t>(machine.caches.l2, 2 << 20);
}

// Dot tiles and the epilogue's vectors both write whole, so a group that ended inside one would
// spoil the sums of the next.
std::int64_t dot_multiple(const Plan& plan) {
  return plan.kernels.back().columns == 3 ? 24 : kPanel;
}

std::int64_t column_multiple(const Problem& problem, const Plan& plan) {
  if (plan.on_tiles) return plan.kernels[0].columns;
  if (plan.route == Route::dot) return dot_multiple(plan);
  if (problem.m <= kVeryFewRows) return kWidestTile;
  // An outer kernel loses less on a narrow last tile than threads do on unequal blocks.
  return plan.route == Route::swept ? plan.kernels.back().columns : kPanel;
}

// Tiles outrun L3, so a block's sums must stay in L2. It is about square, and they take half.
std::int64_t tile_block_rows(const Machine& machine) {
  const std::int64_t strip = machine.isa->pairs->kernels[0].rows;
  const auto side = static_cast<std::int64_t>(std::sqrt(usable_l2(machine) / 2 / kFloat));
  return std::max(round_down(side, strip), strip);
}

std::int64_t tile_block_columns(const Problem& problem, const Machine& machine, const Plan& plan) {
  if (plan.streams_a) return round_up(problem.n, plan.kernels[0].columns);
  // The sums, this chunk of the weights and the next fill three quarters of L2.
  const std::int64_t column_bytes =
      tile_block_rows(machine) * kFloat + 2 * plan.chunk * plan.staged_size();
  return usable_l2(machine) * 3 / 4 / column_bytes;
}

bool suits_streams(const Problem& problem, const Machine& machine, const Plan& plan) {
  if (plan.route != Route::packed || !is_layer(problem)) return false;
  if (plan.on_tiles) {
    // Each block stages A again, which is cheap only from L2.
    return problem.m <= plan.tallest_strip &&
           problem.k >= machine.tuning().tiles.depth_in_streams &&
           problem.k <= usable_l2(machine) / 4 / problem.m / size_of(problem.a.type);
  }
  return problem.m <= machine.tuning().prefetch.rows_in_streams_per_byte * weight_size(problem) &&
         problem.k > plan.chunk;
}

std::int64_t most_block_columns(const Problem& problem, const Machine& machine, const Plan& plan) {
  if (suits_streams(problem, machine, plan)) return kWidestTile;
  if (plan.on_tiles) return tile_block_columns(problem, machine, plan);
  const Tuning& tuning = machine.tuning();
  const std::int64_t l2 = usable_l2(machine);
  // All rows share one reading of the weights, and their sums stay in a quarter of L2.
  if (has_few_rows(problem, machine)) {
    return std::min(l2 / 4 / kFloat / problem.m, tuning.blocks.most_columns_of_few_rows);
  }
  // A chunk of a block's weights fills half of L2, or shares that with the next.
  const bool shares = plan.route == Route::staged && problem.m <= tuning.prefetch.most_rows &&
                      l2 > tuning.blocks.small_l2;
  return std::min(l2 / (shares ? 4 : 2) / plan.staged_size() / plan.chunk,
                  tuning.blocks.most_columns);
}

// Few rows stay together, unless Y outweighs the weights or is one tile wide.
std::int64_t row_multiple(const Problem& problem, const Machine& machine, const Plan& plan) {
  const bool small = problem.k < kWidestTile || problem.n <= kWidestTile;
  const bool divisible = problem.m >= 2 * plan.tallest_strip && plan.route != Route::swept;
  return has_few_rows(problem, machine) && !(small && divisible) ? problem.m : plan.tallest_strip;
}

BlockRules block_rules(const Problem& problem, const Machine& machine, const Plan& plan) {
  const BlockTuning& tuning = machine.tuning().blocks;
  const std::int64_t multiple = column_multiple(problem, plan);
  const bool stages_blocks = plan.route == Route::staged && !has_few_rows(problem, machine);
  return {
      .max_rows =
          plan.on_tiles ? tile_block_rows(machine) : round_up(kMaxBlockRows, plan.tallest_strip),
      .max_columns =
          std::max(round_down(most_block_columns(problem, machine, plan), multiple), multiple),
      .row_multiple = row_multiple(problem, machine, plan),
      .column_multiple = multiple,
      .per_multiply = cycles_per_multiply(*machine.isa, plan.in_pairs),
      .per_a_element = plan.on_tiles ? machine.tuning().tiles.per_a_element : tuning.per_a_element,
      .per_b_element = static_cast<double>(weight_size(problem)) * tuning.per_weight_byte +
                       (stages_blocks ? tuning.per_staged_weight : 0),
      .per_b_run = problem.b.rows_are_contiguous() ? tuning.per_weight_run : 0};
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

// Requests slow a kernel whose weights are in L2 already.
bool waits_for_memory(const Problem& problem, const Machine& machine, const Plan& plan,
                      double bytes) {
  const std::int64_t cached = is_layer(problem) ? machine.tuning().prefetch.least_layer_bytes
                                                : machine.caches.l2 * std::min(plan.workers, 2);
  return bytes > static_cast<double>(cached);
}

bool reads_best_unaided(const Problem& problem, const PrefetchTuning& tuning, const Plan& plan) {
  const bool widens = problem.b.type != Type::f32 && !plan.in_pairs;
  if (widens && problem.m > tuning.unaided_widening_rows) return false;
  if (plan.route == Route::packed) return problem.m <= tuning.unaided_packed_rows;
  return plan.route == Route::dot && problem.m <= tuning.unaided_dot_rows &&
         plan.chunk * weight_size(problem) >= tuning.unaided_stream_bytes;
}

bool should_prefetch(const Problem& problem, const Machine& machine, const Plan& plan) {
  const PrefetchTuning& tuning = machine.tuning().prefetch;
  // Sweep kernels have their own way.
  if (plan.route == Route::swept) return false;
  if (plan.block_rows > tuning.most_rows && !plan.on_tiles) return false;
  const std::int64_t width = plan.streams_a ? problem.m : problem.n;
  const double bytes = static_cast<double>(problem.batch.count()) * static_cast<double>(problem.k) *
                       static_cast<double>(width * weight_size(problem));
  if (!waits_for_memory(problem, machine, plan, bytes)) return false;
  if (plan.on_tiles) return !plan.streams_a || problem.k < machine.tuning().tiles.streaming_chunk;
  if (tuning.has_time_for_requests && suits_streams(problem, machine, plan)) return true;
  if (reads_best_unaided(problem, tuning, plan)) return false;

  const bool long_streams = plan.chunk * weight_size(problem) >= tuning.long_stream_bytes;
  const bool read_once = plan.route == Route::dot ? problem.m <= plan.tallest_strip && long_streams
                                                  : plan.route == Route::packed && problem.m == 1;
  if (!read_once) return true;
  // A lone row gains too little from requests to risk them on weights that L3 could hold.
  return tuning.has_time_for_requests &&
         (problem.m > 1 || 2 * bytes > static_cast<double>(machine.caches.l3));
}

void choose_staging_of_a(const Problem& problem, const Machine& machine, Plan& plan) {
  const BlockTuning& tuning = machine.tuning().blocks;
  const std::int64_t strips =
      problem.a.rows_are_contiguous() || plan.on_tiles ? 1 : tuning.strips_of_strided_a;
  plan.band_rows = has_few_rows(problem, machine)
                       ? plan.block_rows
                       : std::min(plan.tallest_strip * strips, plan.block_rows);
  const bool usable_in_place = (plan.in_pairs ? problem.a.type == Type::bf16 && problem.k % 2 == 0
                                              : problem.a.type == Type::f32) &&
                               problem.a.rows_are_contiguous() && problem.row_map == nullptr;
  const bool crowds_l1 = plan.on_tiles || (plan.kernels[0].family != Family::outer &&
                                           problem.k > tuning.a_in_place_depth);
  const bool worth_copying = crowds_l1 && !plan.streams_a && problem.m > tuning.a_in_place_rows &&
                             plan.block_columns > tuning.a_in_place_columns;
  plan.stage_a = !usable_in_place || worth_copying;
  plan.aligned_a_stays = plan.on_tiles && usable_in_place &&
                         problem.a.row_stride % core::kCacheLine == 0 &&
                         problem.a.row_stride % machine.tuning().tiles.colliding_a_stride != 0;
}

void choose_inner_loops(const Problem& problem, const Machine& machine, Plan& plan) {
  plan.group_columns = group_columns(problem, machine, plan);
  choose_staging_of_a(problem, machine, plan);
  plan.prefetch = should_prefetch(problem, machine, plan);
  plan.in_streams = plan.prefetch && suits_streams(problem, machine, plan);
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
  cut_depth(problem, machine.tuning(), plan);
  partition(problem, block_rules(problem, machine, plan), threads, plan);
  choose_inner_loops(problem, machine, plan);
  lay_out_scratch(problem, plan);
  return plan;
}

std::int64_t most_worker_scratch(const Problem& problem, const Machine& machine) {
  // One thread takes the largest blocks. Among many rows scratch grows with them, except that a
  // smaller result may have segments, and so its sums twice.
  Problem part = problem;
  const core::RowPlace any_rows{};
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
