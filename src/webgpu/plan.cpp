#include "webgpu/plan.hpp"

#include <cstdlib>

#include "core/failure.hpp"
#include "core/integers.hpp"

namespace tilemul::webgpu {
namespace {

using core::ceil_div;
using core::Problem;

constexpr std::int64_t kFewRows = 16;

// Up to these sizes a matrix would leave most of a workgroup idle.
constexpr std::int64_t kTinyDepth = 32;
constexpr std::int64_t kTinyResult = 256;

// A kernel keeps one running sum, so splitting K is also what blocks long sums. It keeps loops
// short too, which some drivers cut off at 65,535 steps.
constexpr std::int64_t kDeepestPart = 8192;

// Each part is written and read again as f32. That must stay small beside the reading of B.
constexpr std::int64_t kShallowestPart = 256;

// Returns whether it transposed the problem.
bool orient(Problem& problem) {
  if (problem.b_is_packed) {
    const std::int64_t size = size_of(problem.b.type);
    problem.b.row_stride = size;
    problem.b.column_stride = core::round_up(problem.k, kPackedMultiple) * size;
  }
  if (problem.b_is_packed || problem.quantized) return false;
  // Few columns are few rows of the transpose. Otherwise the stores should follow Y's memory.
  const bool pays = std::min(problem.m, problem.n) <= kFewRows
                        ? problem.m > kFewRows
                        : problem.y.columns_are_contiguous() && !problem.y.rows_are_contiguous();
  if (pays) problem.transpose();
  return pays;
}

bool runs_along_k(const Problem& problem) {
  if (problem.quantized || problem.n == 1) return true;
  return problem.k > 1 && std::abs(problem.b.row_stride) < std::abs(problem.b.column_stride);
}

// In floats, since a batch may have 2^60 matrices.
double workgroups_of(const Problem& problem, const Kernel& kernel) {
  return static_cast<double>(problem.batch.count()) *
         static_cast<double>(ceil_div(problem.m, kernel.rows)) *
         static_cast<double>(ceil_div(problem.n, kernel.columns));
}

const Kernel& choose_kernel(const Problem& problem, const Limits& limits) {
  if (problem.k == 0) return kernel_of(Family::reduce);
  if (!problem.quantized && problem.k <= kTinyDepth && problem.m * problem.n <= kTinyResult) {
    return kernel_of(Family::general);
  }
  if (problem.m <= kFewRows) return kernel_of(Family::rows, problem.m, runs_along_k(problem));
  // The tallest reads the least, but only pays if it fills the device and wastes few rows.
  const Kernel& tallest = kernel_of(Family::tile, problem.m);
  const bool pays =
      tallest.threads <= limits.threads &&
      workgroups_of(problem, tallest) >= static_cast<double>(limits.busy_workgroups) &&
      16 * core::round_up(problem.m, tallest.rows) <= 17 * problem.m;
  return pays ? tallest : kernel_of(Family::tile, std::min(problem.m, std::int64_t{64}));
}

// Other axes can be cut anywhere to fit a binding, but K only between parts.
std::int64_t deepest_that_binds(const Problem& problem, const Limits& limits) {
  const std::int64_t b_stride = problem.quantized ? 0 : std::abs(problem.b.row_stride);
  const std::int64_t stride =
      std::max({std::abs(problem.a.column_stride), b_stride, std::int64_t{1}});
  const std::int64_t depth = (limits.binding_bytes - 2 * limits.binding_alignment) / stride;
  constexpr std::int64_t kBlock = 32;
  if (depth >= kBlock) return core::round_down(depth, kBlock);
  return problem.quantized ? kBlock : std::max(depth, std::int64_t{1});
}

}  // namespace

Plan make_plan(Problem& problem, const Limits& limits, const Forced& forced) {
  if (std::max({problem.m, problem.n, problem.k}) > INT32_MAX) {
    core::refuse("M, N and K are ", problem.m, ", ", problem.n, " and ", problem.k,
                 ", but WebGPU takes each only below 2^31");
  }
  const bool is_transposed = (forced.kernel == nullptr || problem.b_is_packed) && orient(problem);
  const Kernel& kernel = forced.kernel != nullptr ? *forced.kernel : choose_kernel(problem, limits);
  const bool b_along_k = kernel.family == Family::tile ? runs_along_k(problem) : kernel.b_along_k;
  if (problem.k == 0) return {&kernel, is_transposed, b_along_k, 1, 1};

  const auto to_fill = static_cast<std::int64_t>(static_cast<double>(limits.busy_workgroups) /
                                                 workgroups_of(problem, kernel));
  const std::int64_t wanted =
      forced.parts > 0 ? forced.parts : std::min(to_fill, problem.k / kShallowestPart);
  const std::int64_t parts = std::max(wanted, ceil_div(problem.k, kDeepestPart));
  const std::int64_t depth =
      std::min(core::round_up(ceil_div(problem.k, parts), std::max(kernel.depth, 32)),
               deepest_that_binds(problem, limits));
  return {&kernel, is_transposed, b_along_k, depth, ceil_div(problem.k, depth)};
}

std::string explain(const Problem& problem, const Plan& plan) {
  const Kernel& kernel = *plan.kernel;
  std::string text =
      core::concat(kernel.name, "\n", problem.batch.count(), " of ", problem.m, " x ", problem.n,
                   " x ", problem.k, ", with ", kernel.rows, " x ", kernel.columns, " for each ",
                   kernel.is_tiled() ? "workgroup" : "thread", "\n");
  if (plan.parts > 1) {
    text += core::concat("K in ", plan.parts, " parts of ", plan.part_depth,
                         ", which a second kernel adds up\n");
  }
  return text;
}

}  // namespace tilemul::webgpu
