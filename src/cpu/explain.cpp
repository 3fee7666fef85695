// A Plan as text for people.
#include "core/failure.hpp"
#include "cpu/block.hpp"
#include "cpu/plan.hpp"
#include "cpu/quantized/plan.hpp"

namespace tilemul::cpu {
namespace {

using core::concat;

constexpr const char* kStreamsA =
    "staged: the narrow operand is copied to panels, and the tall one is read in place";

const char* describe(Route route) {
  switch (route) {
    case Route::staged: return "staged: the weights are copied to panels, a block at a time";
    case Route::streamed: return "streamed: the weights, [K, N], are read in place";
    case Route::swept: return "swept: the weights, [K, N], are read in place, once for all rows";
    case Route::dot: return "dot: the weights, [N, K], are read in place";
    case Route::packed: return "packed: the weights are read in place";
  }
  return "";
}

std::string describe(const quantized::Plan& plan) {
  const char* form = "bytes";
  if (plan.family == quantized::Family::f32_panel) form = "f32";
  if (plan.family == quantized::Family::bf16_panel) form = "pairs of bf16";
  return concat("the weights are ", !plan.route->decodes()
                                        ? "decoded in registers"
                                        : concat("decoded to ", form, " in cache"));
}

std::string describe(const core::Problem& problem, const std::string& weights) {
  return concat("problem   ", problem.batch.count(), " x (M ", problem.m, ", N ", problem.n, ", K ",
                problem.k, "), ", name_of(problem.a.type), " @ ", weights, " -> ",
                name_of(problem.y.type), "\n") +
         concat("epilogue  ", problem.has_bias ? "bias" : "no bias", ", activation ",
                name_of(problem.activation), "\n");
}

template <class AnyPlan>
std::string describe_work(const AnyPlan& plan) {
  return concat("blocks    ", plan.row_blocks, " x ", plan.column_blocks, " of ", plan.block_rows,
                " x ", plan.block_columns, "\n") +
         concat("threads   ", plan.workers, ", on ", plan.items, " item(s)\n") +
         concat("scratch   ", plan.scratch_bytes(), " bytes\n");
}

}  // namespace

std::string explain(const core::Problem& problem, const Machine& machine, const Plan& plan) {
  const Kernel& kernel = kernel_for(plan.kernels, strip_rows(plan.band_rows, plan.tallest_strip));
  return concat(name_of(*machine.isa, {&kernel}), "\n") +
         describe(problem, name_of(problem.b.type)) +
         concat("route     ", plan.streams_a ? kStreamsA : describe(plan.route), "\n") +
         concat("depth     chunks of ", plan.chunk, ", in ", plan.segments, " segment(s)",
                plan.split_k ? " that threads share" : "", "\n") +
         describe_work(plan);
}

std::string quantized::explain(const core::Problem& problem, const Machine& machine,
                               const Plan& plan) {
  const Kernel& kernel =
      kernel_for(plan.kernels, strip_rows(plan.block_rows, plan.kernels.back().rows));
  return concat(name_of(*machine.isa, {nullptr, &kernel, problem.quantized->format}), "\n") +
         describe(problem, concat(problem.quantized->format->name, " (",
                                  name_of(problem.quantized->layout), ")")) +
         concat("route     ", describe(plan), "\n") +
         concat("a         quantize_a ", name_of(problem.quantize_a), ", in bands of ",
                plan.band_matrices, " x ", plan.band_rows, " rows\n") +
         describe_work(plan);
}

}  // namespace tilemul::cpu
