#include <cstdlib>

#include "core/integers.hpp"
#include "webgpu/job.hpp"
#include "webgpu/lower.hpp"

namespace tilemul::webgpu {
namespace {

using core::Offsets;

// The whole product, as one kernel would do it.
Job job_of(const core::Problem& problem, const Plan& plan, const Slice& slice) {
  Job job{.kernel = plan.kernel,
          .part_depth = plan.part_depth,
          .alpha = problem.alpha,
          .beta = problem.beta,
          .activation = problem.activation};
  auto& [a, b, scales, bias, y] = job.operands;
  y = slice.floats("y", problem.y, &Offsets::y, kM, kN, kN);
  if (problem.has_bias) bias = slice.floats("bias", problem.bias, &Offsets::bias, kM, kN, kN);
  if (problem.k == 0) return job;

  const bool a_along_m = plan.kernel->family == Family::tile &&
                         std::abs(problem.a.row_stride) < std::abs(problem.a.column_stride);
  a = slice.floats(plan.is_transposed ? "b" : "a", problem.a, &Offsets::a, kM, kK,
                   a_along_m ? kM : kK);
  if (problem.quantized) {
    const Slice::Mxfp4 weights =
        slice.mxfp4("b", *problem.quantized, problem.k, &Offsets::b, &Offsets::scales);
    b = weights.codes;
    scales = weights.scales;
    return job;
  }
  b = slice.floats(plan.is_transposed ? "a" : "b", problem.b, &Offsets::b, kK, kN,
                   plan.b_along_k ? kK : kN);
  if (problem.b_is_packed && plan.b_along_k) b.padded_from = problem.k;
  return job;
}

// The sums of each part of K for this box of Y, dense in scratch memory. Returns their bytes too.
std::pair<Operand, std::int64_t> partial_sums(const Box& box, std::int64_t parts,
                                              const Limits& limits) {
  Operand sums{.name = "the scratch memory",
               .content = Content::floats,
               .place = {.buffer_bytes = limits.scratch_bytes()},
               .padded_from = box[kN].end};
  std::int64_t stride = sizeof(float);
  for (const int axis : {+kN, +kM, +kFirstBatchAxis, kFirstBatchAxis + 1, kFirstBatchAxis + 2}) {
    sums.strides[axis] = stride;
    sums.place.offset -= box[axis].begin * stride;
    stride *= axis == kN ? core::round_up(box[kN].size(), 4) : box[axis].size();
    if (stride > limits.scratch_bytes()) break;
  }
  sums.strides[kK] = stride;
  return {sums, std::min(stride, limits.scratch_bytes() + 1) * parts};
}

// Y is done in pieces whose parts fit the scratch memory. Dispatches run in order, so all reuse it.
// NOLINTNEXTLINE(misc-no-recursion): each level halves the box
void add_split(const Job& whole, const Box& box, std::int64_t parts, const Limits& limits,
               std::vector<Dispatch>& dispatches) {
  const auto [sums, bytes] = partial_sums(box, parts, limits);
  if (bytes > limits.scratch_bytes()) {
    int axis = kAxes - 1;
    while (axis >= kFirstBatchAxis && box[axis].size() == 1) --axis;
    if (axis < kFirstBatchAxis) axis = 4 * box[kM].size() >= box[kN].size() ? kM : kN;
    if (box[axis].size() == 1) {
      core::refuse("K would need ", parts, " parts to fit this WebGPU device's bindings, of ",
                   limits.binding_bytes, " bytes");
    }
    const int tile = axis == kM ? whole.kernel->rows : whole.kernel->columns;
    for (const Box& half : halve(box, axis, axis < kFirstBatchAxis ? tile : 1)) {
      add_split(whole, half, parts, limits, dispatches);
    }
    return;
  }
  Job multiply{.kernel = whole.kernel, .operands = whole.operands, .part_depth = whole.part_depth};
  multiply.operands[kBias] = {};
  multiply.operands[kY] = sums;
  multiply.operands[kY].depth_of_step = whole.part_depth;
  add_dispatches(multiply, box, limits, dispatches);

  Job reduce = whole;
  reduce.kernel = &kernel_of(Family::reduce);
  reduce.part_depth = parts;
  reduce.operands = {sums, {}, {}, whole.operands[kBias], whole.operands[kY]};
  Box over_parts = box;
  over_parts[kK] = {0, parts};
  add_dispatches(reduce, over_parts, limits, dispatches);
}

}  // namespace

std::vector<Dispatch> lower(const core::Problem& problem, const Plan& plan, const Limits& limits,
                            const Addresses& addresses) {
  std::vector<Dispatch> dispatches;
  Slice slice(problem.batch, addresses);
  for (bool more = true; more; more = slice.advance()) {
    const Job job = job_of(problem, plan, slice);
    // With K = 0, Y still has its one place along K.
    const Box box = slice.box(problem.m, problem.n, std::max(problem.k, std::int64_t{1}));
    if (plan.parts == 1) {
      add_dispatches(job, box, limits, dispatches);
    } else {
      add_split(job, box, plan.parts, limits, dispatches);
    }
  }
  return dispatches;
}

}  // namespace tilemul::webgpu
