#include "cpu/route.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace tilemul::cpu {
namespace {

using core::Problem;

// A step of the tiles costs the same however little of it is used.
bool repays_tiles(const Problem& problem, const Kernel& kernel, const TileTuning& tuning) {
  const auto rows = static_cast<double>(std::min<std::int64_t>(problem.m, kernel.rows));
  const double strip = rows * static_cast<double>(problem.n) * static_cast<double>(problem.k);
  return problem.m > tuning.widened_rows && problem.k >= kernel.depth_step / 2 &&
         strip >= tuning.least_strip;
}

// Or may be rounded to it, as it is staged.
bool is_all_bf16(const Problem& problem) {
  return (problem.a.type == Type::bf16 && problem.b.type == Type::bf16) ||
         problem.quantize_a == core::QuantizeA::automatic;
}

bool has_pairs(const Problem& problem, const Machine& machine) {
  if (machine.isa->pairs == nullptr || !is_all_bf16(problem)) return false;
  // Only tiles stage their right operand on every route.
  if (!machine.has_tiles()) return problem.b.type == Type::bf16;
  if (problem.is_narrow()) return false;
  const Kernel& kernel = machine.isa->pairs->kernels[0];
  return problem.b_is_packed || machine.forced.floats == &kernel ||
         repays_tiles(problem, kernel, machine.tuning().tiles);
}

// Tiles need their right operand copied into pairs, but read the left one as it is. So the large
// operand belongs on the left.
bool suits_streaming(const Problem& problem, const Machine& machine, const Matrix& left,
                     std::int64_t rows, std::int64_t columns) {
  if (!machine.has_tiles() || !is_all_bf16(problem)) return false;
  if (problem.b_is_packed || problem.is_narrow()) return false;
  const TileTuning& tuning = machine.tuning().tiles;
  const bool in_place = left.type == Type::bf16 && left.rows_are_contiguous() &&
                        problem.row_map == nullptr && problem.k % 2 == 0;
  const bool narrow = columns > 1 && columns <= tuning.narrow_columns;
  return in_place && narrow &&
         rows >= std::max(tuning.tall_rows, tuning.tall_rows_per_column * columns) &&
         problem.k >= std::max(tuning.streaming_depth, tuning.streaming_depth_per_column * columns);
}

bool has_long_rows(const Problem& problem, const RouteTuning& tuning) {
  return problem.b.rows_are_contiguous() &&
         (std::abs(problem.b.row_stride) >= tuning.long_row_bytes ||
          problem.n >= tuning.long_row_columns);
}

// The route to the kernel that a test forces, if it suits the operands.
std::optional<Route> forced_route(const Problem& problem, const Machine& machine) {
  const Kernel* forced = machine.forced.floats;
  const Matrix& b = problem.b;
  if (forced == nullptr || weight_type(forced->operands) != b.type) return {};
  if (forced->operands == Operands::pairs && !has_pairs(problem, machine)) return {};
  if (problem.b_is_packed)
    return forced->family == Family::outer ? Route::packed : std::optional<Route>();
  if (forced->family == Family::dot && b.columns_are_contiguous()) return Route::dot;
  if (problem.is_narrow()) return {};
  if (forced->family == Family::sweep && b.rows_are_contiguous()) return Route::swept;
  if (forced->family != Family::outer || forced->operands == Operands::packed_bf16) return {};
  if (forced->operands == Operands::pairs) return Route::staged;
  return b.rows_are_contiguous() ? Route::streamed : std::optional<Route>();
}

// For few rows, on weights stored [K, N].
Route route_along_rows(const Problem& problem, bool pairs, const RouteTuning& tuning) {
  const bool stages = pairs && problem.m > tuning.streamed_rows_beside_pairs;
  const std::int64_t depth = stages                      ? tuning.sweep_depth_beside_staging
                             : problem.m <= kVeryFewRows ? tuning.sweep_depth_of_very_few_rows
                                                         : tuning.sweep_depth;
  if (has_long_rows(problem, tuning) && problem.n >= kWidestTile && problem.k >= depth) {
    return Route::swept;
  }
  return stages ? Route::staged : Route::streamed;
}

// For few rows, on weights stored [N, K].
Route route_along_columns(const Problem& problem, const RouteTuning& tuning) {
  const std::int64_t depth_per_row =
      problem.b.type == Type::f16 ? tuning.dot_depth_per_row_f16 : tuning.dot_depth_per_row;
  const bool deep =
      problem.m <= tuning.dot_rows_at_any_depth || problem.k >= depth_per_row * problem.m;
  return deep || problem.n < kPanel ? Route::dot : Route::staged;
}

Route choose_route(const Problem& problem, const Machine& machine) {
  const RouteTuning& tuning = machine.tuning().routes;
  const Matrix& b = problem.b;
  const bool pairs = has_pairs(problem, machine);
  const bool few_rows = has_few_rows(problem, machine);
  if (problem.b_is_packed) {
    const bool widens = b.type != Type::f32 && !pairs;
    return widens && !few_rows && !tuning.widens_for_free ? Route::staged : Route::packed;
  }
  if (problem.is_narrow()) return Route::dot;
  if (!few_rows) return Route::staged;
  if (b.rows_are_contiguous() && (problem.n > 1 || !b.columns_are_contiguous())) {
    return route_along_rows(problem, pairs, tuning);
  }
  return b.columns_are_contiguous() ? route_along_columns(problem, tuning) : Route::staged;
}

}  // namespace

bool uses_tiles(const Problem& problem, const Machine& machine) {
  return machine.has_tiles() && has_pairs(problem, machine);
}

bool streams_a(const Problem& problem, const Machine& machine) {
  return suits_streaming(problem, machine, problem.a, problem.m, problem.n);
}

bool has_few_rows(const Problem& problem, const Machine& machine) {
  // Tiles take their weights from L2, however few the rows.
  if (uses_tiles(problem, machine)) return false;
  const RouteTuning& tuning = machine.tuning().routes;
  if (problem.b_is_packed) return problem.m <= tuning.packed_rows;
  if (has_long_rows(problem, tuning) && !has_pairs(problem, machine)) {
    return problem.m <= tuning.swept_rows;
  }
  return problem.m <= (problem.b.rows_are_contiguous() ? tuning.streamed_rows : tuning.dot_rows);
}

void choose_kernels(const Problem& problem, const Machine& machine, Plan& plan) {
  const std::optional<Route> forced = forced_route(problem, machine);
  plan.route = forced ? *forced : choose_route(problem, machine);
  plan.in_pairs = forced ? machine.forced.floats->operands == Operands::pairs
                         : has_pairs(problem, machine) && plan.route != Route::streamed;
  plan.on_tiles = plan.in_pairs && uses_tiles(problem, machine);
  plan.streams_a = plan.on_tiles && streams_a(problem, machine);
  Family family = Family::outer;
  if (plan.route == Route::dot) family = Family::dot;
  if (plan.route == Route::swept) family = Family::sweep;
  const Operands staged = plan.in_pairs ? Operands::pairs : Operands::f32;
  Operands operands = staged;
  if (!plan.in_pairs && plan.route != Route::staged) {
    const bool paired = problem.b_is_packed && problem.b.type == Type::bf16;
    operands = paired ? Operands::packed_bf16 : widened(problem.b.type);
  }
  plan.kernels = machine.kernels(family, operands);
  plan.staged_kernels = machine.kernels(family, staged);
  if (forced && machine.forced.floats->operands == operands) {
    plan.kernels = {plan.kernels.data(), machine.forced.floats + 1};
  }
  plan.tallest_strip = plan.kernels.back().rows;
}

bool better_transposed(const Problem& problem, const Machine& machine) {
  // A dot kernel gives the same bits either way round, and takes the longer side best as columns.
  if (problem.is_narrow()) {
    const bool tall = problem.m >= kPanel || problem.n == 1;
    return tall && problem.m > problem.n && problem.a.rows_are_contiguous();
  }
  if (streams_a(problem, machine)) return false;
  if (suits_streaming(problem, machine, problem.b.transposed(), problem.n, problem.m)) return true;
  if (problem.b_is_packed || problem.m < kPanel) return false;
  // The large operand should be the one that is read in place, and its side should fill the lanes.
  if (problem.n < kPanel) return true;
  const RouteTuning& tuning = machine.tuning().routes;
  const bool narrow = problem.n <= tuning.narrow_columns &&
                      problem.m > tuning.tall_rows_per_column * problem.n &&
                      problem.k >= tuning.transposing_depth;
  // Tiles would only have to stage the tall A as weights, which costs more.
  if (narrow && !uses_tiles(problem, machine)) return true;
  return !problem.y.rows_are_contiguous() && problem.y.columns_are_contiguous() &&
         !has_few_rows(problem, machine);
}

}  // namespace tilemul::cpu
