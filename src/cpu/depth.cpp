#include "cpu/depth.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/buffer.hpp"
#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::Problem;
using core::round_up;

struct DepthRules {
  std::int64_t longest_chunk;
  std::int64_t shortest_segment;
};

std::int64_t panel_chunk(const Problem& problem, const Tuning& tuning, const Plan& plan) {
  if (plan.on_tiles) return tuning.tiles.strip_bytes / plan.tallest_strip / plan.staged_size();
  const bool shallow = !problem.b_is_packed && problem.m <= tuning.depths.shallow_rows;
  return (shallow ? tuning.depths.shallow_row_bytes : tuning.depths.panel_row_bytes) /
         plan.staged_size();
}

std::int64_t dot_chunk(const Problem& problem, const DepthTuning& tuning) {
  // Narrow weights take the place of the rows, and get the same chunks whichever way round they
  // are.
  const std::int64_t rows = problem.is_narrow() ? problem.narrow_columns : problem.m;
  const bool f32 =
      problem.b.type == Type::f32 || (problem.is_narrow() && problem.a.type == Type::f32);
  if (rows == 1) return tuning.dot_chunk_of_one_row;
  return rows > tuning.dot_few_rows && f32 ? tuning.dot_chunk_of_more_f32_rows : tuning.dot_chunk;
}

std::int64_t sweep_segment(const Problem& problem, const DepthTuning& tuning) {
  return std::max(
      std::clamp(problem.k / 2, tuning.sweep_segment_of_shallow_k, tuning.sweep_segment),
      tuning.sweep_segment_per_row * problem.m);
}

std::int64_t streamed_chunk(const Problem& problem, const DepthTuning& tuning) {
  const std::int64_t row_bytes = std::max(std::abs(problem.b.row_stride), core::kCacheLine);
  return std::max(core::round_down(tuning.streamed_chunk_bytes / row_bytes, tuning.streams),
                  tuning.streams);
}

DepthRules depth_rules(const Problem& problem, const Tuning& tuning, const Plan& plan) {
  const DepthTuning& depths = tuning.depths;
  const std::int64_t of_panels = panel_chunk(problem, tuning, plan);
  if (problem.b_is_packed) return {of_panels, depths.panel_segment};
  if (plan.streams_a) {
    const std::int64_t fitting =
        tuning.tiles.narrow_chunk_bytes / (round_up(problem.n, kPanel) * plan.staged_size());
    return {std::clamp(fitting, of_panels, tuning.tiles.streaming_chunk),
            tuning.tiles.streaming_segment};
  }
  switch (plan.route) {
    case Route::dot: return {dot_chunk(problem, depths), depths.dot_segment};
    case Route::swept: return {depths.sweep_chunk, sweep_segment(problem, depths)};
    case Route::streamed:
      return {std::min(streamed_chunk(problem, depths), of_panels), depths.streamed_segment};
    default: {
      const bool small = problem.m * problem.n * problem.batch.count() <= depths.small_result;
      return {of_panels, small ? depths.panel_segment : depths.large_result_segment};
    }
  }
}

// A ragged panel of dense weights is read in place, on into the next row, except in a chunk where
// that would pass their end. Where that chunk is much of the work, it is made as short as can be.
std::int64_t last_chunk(const Problem& problem, const Plan& plan) {
  const bool dense = problem.b.row_stride == problem.n * formats::size_of(problem.b.type);
  const bool worthwhile = plan.route == Route::streamed && problem.k > plan.chunk;
  return worthwhile && dense && problem.n % kPanel != 0 ? ceil_div(kPanel, problem.n) : 0;
}

}  // namespace

void cut_depth(const Problem& problem, const Tuning& tuning, Plan& plan) {
  const std::int64_t k = problem.k;
  const DepthRules rules = depth_rules(problem, tuning, plan);
  plan.chunk = plan.segment = std::max<std::int64_t>(k, 1);
  if (k <= std::min(rules.longest_chunk, rules.shortest_segment)) return;
  // Few enough to bound the partial results, and a power of two, which threads share evenly.
  constexpr std::uint64_t kMaxSegments = 64;
  const auto wanted = static_cast<std::int64_t>(
      std::bit_floor(std::clamp<std::uint64_t>(k / rules.shortest_segment, 1, kMaxSegments)));
  // Equal chunks, so that K = 2050 does not pay a whole pass for its last two.
  constexpr int kUnrolledDepth = 8;
  const std::int64_t share = ceil_div(k, wanted);
  const bool in_steps = plan.route == Route::dot || plan.on_tiles;
  plan.chunk = round_up(ceil_div(share, ceil_div(share, rules.longest_chunk)),
                        in_steps ? plan.kernels[0].depth_step : kUnrolledDepth);
  plan.segment = round_up(share, plan.chunk);
  plan.segments = ceil_div(k, plan.segment);
  plan.last_chunk = last_chunk(problem, plan);
}

}  // namespace tilemul::cpu
