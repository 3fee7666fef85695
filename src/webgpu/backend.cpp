#include "webgpu/backend.hpp"

#include "core/integers.hpp"
#include "formats/mxfp4_strides.hpp"
#include "webgpu/lower.hpp"

namespace tilemul::webgpu {

Plan Backend::plan_for(core::Problem& problem) const {
  if (problem.quantized) require_floats_or_mxfp4(problem.quantized->format);
  const core::QuantizeA mode = problem.quantize_a;
  if (mode == core::QuantizeA::int8 || mode == core::QuantizeA::mxfp4) {
    core::fail(TILEMUL_UNSUPPORTED_TYPE, "quantize_a is ", name_of(mode),
               ", but WebGPU multiplies A as it is. Did you mean auto?");
  }
  return make_plan(problem, limits_, forced_);
}

void Backend::matmul(core::Problem& problem, const core::Resources& resources) {
  const Plan plan = plan_for(problem);
  executor_->run(
      [&](const Addresses& addresses) { return lower(problem, plan, limits_, addresses); },
      resources.stream);
}

// A device has one queue, so all its calls can share the executor's scratch memory.
std::int64_t Backend::workspace_size(core::Problem& problem, const core::Resources&) const {
  plan_for(problem);
  return 0;
}

std::string Backend::explain(core::Problem& problem, const core::Resources&) const {
  const Plan plan = plan_for(problem);
  return webgpu::explain(problem, plan);
}

core::PackedLayout Backend::packed_layout(tilemul_dtype weights, std::int64_t depth,
                                          std::int64_t /*columns*/) const {
  require_floats_or_mxfp4(core::kDTypes[weights].format);
  if (weights == TILEMUL_MXFP4) return {depth, formats::mx::kGpuPackedRows};
  return {core::round_up(depth, kPackedMultiple), kPackedMultiple};
}

std::shared_ptr<void> Backend::allocate(std::int64_t bytes) {
  return bytes == 0 ? nullptr : executor_->allocate(bytes);
}

void Backend::convert(const core::Conversion& job, const core::Resources& resources) {
  require_floats_or_mxfp4(job.format());
  executor_->run([&](const Addresses& addresses) { return lower(job, limits_, addresses); },
                 resources.stream);
}

}  // namespace tilemul::webgpu
