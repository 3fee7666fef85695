#include "cpu/route.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace tilemul::cpu {
namespace {

using core::Problem;

// Up to here, reading short rows of weights in place beats staging them. Packed weights hold out
// twice as long.
constexpr std::int64_t kFewRows = 48;

// Tiles read only panels. Staging a weight for them takes about 0.2 cycles, on top of its wait for
// memory, while widening kernels take 1/32 for each row and overlap that wait.
constexpr std::int64_t kFewRowsBesideTiles = 8;
// Up to here, all of B can wait in L2 while a tall A passes.
constexpr std::int64_t kNarrowOnTiles = 128;

// Configuring tiles, filling them and storing them takes some 500 cycles, and a step costs the same
// however little of it is used.
bool repays_tiles(const Problem& problem, const Kernel& kernel) {
  constexpr double kLeastStrip = 500 * 32;  // multiplications
  const auto rows = static_cast<double>(std::min<std::int64_t>(problem.m, kernel.rows));
  return problem.m > kFewRowsBesideTiles && problem.k >= kernel.depth_step / 2 &&
         rows * static_cast<double>(problem.n) * static_cast<double>(problem.k) >= kLeastStrip;
}

bool has_pairs(const Problem& problem, const Machine& machine) {
  const PairRoutines* pairs = machine.isa->pairs;
  if (pairs == nullptr || problem.a.type != Type::bf16 || problem.b.type != Type::bf16)
    return false;
  if (pairs->return_tiles == nullptr) return true;
  const Kernel& kernel = pairs->kernels[0];
  return problem.b_is_packed || machine.forced == &kernel || repays_tiles(problem, kernel);
}

// The left operand of tiles needs no pairing, so the large one should be there, if K is deep enough
// to repay transposing the result.
bool suits_streaming(const Problem& problem, const Machine& machine, const Matrix& left,
                     std::int64_t rows, std::int64_t columns) {
  return has_tiles(machine) && problem.a.type == Type::bf16 && problem.b.type == Type::bf16 &&
         !problem.b_is_packed && problem.row_map == nullptr && left.rows_are_contiguous() &&
         columns >= 2 && columns <= kNarrowOnTiles &&
         rows >= std::max(4 * columns, kNarrowOnTiles) && problem.k % 2 == 0 &&
         problem.k >= std::max<std::int64_t>(8 * columns, 256);
}

// Short rows let an outer kernel go deep without leaving L1.
bool has_long_rows(const Problem& problem, const Machine& machine) {
  if (!problem.b.rows_are_contiguous()) return false;
  return std::abs(problem.b.row_stride) >= 768 ||
         (machine.isa->lanes >= kPanel && problem.n >= 160);
}

// The route to the kernel that a test forces, if it suits the operands.
std::optional<Route> forced_route(const Problem& problem, const Machine& machine) {
  const Kernel* forced = machine.forced;
  const Matrix& b = problem.b;
  if (forced == nullptr || weight_type(forced->operands) != b.type) return {};
  if (forced->operands == Operands::pairs && !has_pairs(problem, machine)) return {};
  if (problem.b_is_packed)
    return forced->family == Family::outer ? Route::packed : std::optional<Route>();
  if (forced->family == Family::dot && b.columns_are_contiguous()) return Route::dot;
  if (forced->family == Family::sweep && b.rows_are_contiguous()) return Route::swept;
  if (forced->family != Family::outer || forced->operands == Operands::packed_bf16) return {};
  if (forced->operands == Operands::pairs) return Route::staged;
  return b.rows_are_contiguous() ? Route::streamed : std::optional<Route>();
}

Route choose_route(const Problem& problem, const Machine& machine) {
  const Matrix& b = problem.b;
  const bool pairs = has_pairs(problem, machine);
  if (problem.b_is_packed) {
    return has_few_rows(problem, machine) || b.type == Type::f32 || pairs ? Route::packed
                                                                          : Route::staged;
  }
  if (!has_few_rows(problem, machine)) return Route::staged;
  if (b.rows_are_contiguous() && (problem.n > 1 || !b.columns_are_contiguous())) {
    // Streamed weights are widened, which forgoes the speed of pairs.
    const Route outer = pairs && problem.m > 12 ? Route::staged : Route::streamed;
    // A sweep kernel clears its sums first and moves them last, which takes some depth to repay.
    const std::int64_t depth = outer == Route::staged ? 96 : problem.m <= kVeryFewRows ? 48 : 24;
    const bool sweep =
        has_long_rows(problem, machine) && problem.n >= kWidestTile && problem.k >= depth;
    return sweep ? Route::swept : outer;
  }
  // Summing lanes costs each row a fixed amount, and transposing costs each k, most of all in f16.
  const std::int64_t depth_per_row = b.type == Type::f16 ? 8 : 12;
  const bool deep = problem.m <= 4 || problem.k >= depth_per_row * problem.m || problem.n < kPanel;
  return b.columns_are_contiguous() && deep ? Route::dot : Route::staged;
}

}  // namespace

bool has_tiles(const Machine& machine) {
  return machine.isa->pairs != nullptr && machine.isa->pairs->return_tiles != nullptr;
}

bool uses_tiles(const Problem& problem, const Machine& machine) {
  return has_pairs(problem, machine) && has_tiles(machine);
}

bool streams_a(const Problem& problem, const Machine& machine) {
  return suits_streaming(problem, machine, problem.a, problem.m, problem.n);
}

// Dot and sweep kernels do more than multiply, so staging overtakes them, the later the more
// registers they have. Tiles take their weights from L2, however few the rows.
bool has_few_rows(const Problem& problem, const Machine& machine) {
  if (uses_tiles(problem, machine)) return false;
  if (problem.b_is_packed) return problem.m <= 2 * kFewRows;
  if (has_long_rows(problem, machine) && !has_pairs(problem, machine)) {
    return problem.m <= std::clamp(4 * machine.isa->lanes, kMaxSweepRows / 2, kMaxSweepRows);
  }
  const auto dot_rows = std::ssize(machine.kernels(Family::dot, Operands::f32));
  return problem.m <=
         (problem.b.rows_are_contiguous() ? kFewRows : std::max(12 * dot_rows, kFewRows));
}

void choose_kernels(const Problem& problem, const Machine& machine, Plan& plan) {
  const std::optional<Route> forced = forced_route(problem, machine);
  plan.route = forced ? *forced : choose_route(problem, machine);
  plan.in_pairs = forced ? machine.forced->operands == Operands::pairs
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
  if (forced && machine.forced->operands == operands) {
    plan.kernels = {plan.kernels.data(), machine.forced + 1};
  }
  plan.tallest_strip = plan.kernels.back().rows;
}

bool better_transposed(const Problem& problem, const Machine& machine) {
  if (streams_a(problem, machine)) return false;
  if (suits_streaming(problem, machine, problem.b.transposed(), problem.n, problem.m)) return true;
  if (problem.b_is_packed || problem.m < kPanel) return false;
  // The large operand should be the one that is read in place, and its side should fill the lanes.
  if (problem.n < kPanel) return true;
  // Narrow weights leave little work to repay staging a tall A, if K is deep enough to repay
  // writing Y across its rows. Tiles would only have to stage it as weights, which costs more.
  const bool narrow = problem.n <= 2 * kPanel && problem.m > 8 * problem.n && problem.k >= 512;
  if (narrow && !uses_tiles(problem, machine)) return true;
  return !problem.y.rows_are_contiguous() && problem.y.columns_are_contiguous() &&
         !has_few_rows(problem, machine);
}

}  // namespace tilemul::cpu
