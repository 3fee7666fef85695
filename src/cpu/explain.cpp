// A Plan as text for people.
#include "core/failure.hpp"
#include "cpu/block.hpp"
#include "cpu/plan.hpp"

namespace tilemul::cpu {
namespace {

const char* describe(Route route) {
  switch (route) {
    case Route::staged: return "staged: the weights are widened to f32 panels, a block at a time";
    case Route::streamed: return "streamed: the weights, [K, N], are read in place";
    case Route::swept: return "swept: the weights, [K, N], are read in place, once for all rows";
    case Route::dot: return "dot: the weights, [N, K], are read in place";
    case Route::packed: return "packed: the weights are read in place";
  }
  return "";
}

}  // namespace

std::string explain(const core::Problem& problem, const Machine& machine, const Plan& plan) {
  using core::concat;
  const Kernel& kernel = kernel_for(plan.kernels, strip_rows(plan.band_rows, plan));
  return concat(name_of(*machine.isa, kernel), "\n") +
         concat("problem   ", problem.batch.count(), " x (M ", problem.m, ", N ", problem.n, ", K ",
                problem.k, "), ", name_of(problem.a.type), " @ ", name_of(problem.b.type), " -> ",
                name_of(problem.y.type), "\n") +
         concat("epilogue  ", problem.has_bias ? "bias" : "no bias", ", activation ",
                name_of(problem.activation), "\n") +
         concat("route     ", describe(plan.route), "\n") +
         concat("depth     chunks of ", plan.chunk, ", in ", plan.segments, " segment(s)",
                plan.split_k ? " that threads share" : "", "\n") +
         concat("blocks    ", plan.row_blocks, " x ", plan.column_blocks, " of ", plan.block_rows,
                " x ", plan.block_columns, "\n") +
         concat("threads   ", plan.workers, ", on ", plan.items, " item(s)\n") +
         concat("scratch   ", plan.scratch_bytes(), " bytes\n");
}

}  // namespace tilemul::cpu
