#include "gpu/backend.hpp"

#include <utility>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "gpu/execute.hpp"
#include "gpu/mx_operand.hpp"
#include "gpu/operands.hpp"
#include "gpu/weight_copies.hpp"

namespace tilemul::gpu {
namespace {

// With room to align the caller's memory.
std::int64_t lent_size(const core::Problem& problem, const Plan& plan) {
  return scratch_bytes(problem, plan) + core::kCacheLine - 1;
}

}  // namespace

Backend::Backend(std::shared_ptr<Driver> driver, Device device, const Forced& forced)
    : driver_(std::move(driver)), device_(std::move(device)), forced_(forced) {}

Plan Backend::orient_and_plan(core::Problem& problem) const {
  if (problem.quantized) require_floats_or_mxfp4(problem.quantized->format);
  // Matrix cores take A in bf16 pieces, and rounding it to int8 never makes fewer of those.
  if (problem.quantize_a == core::QuantizeA::automatic) problem.quantize_a = core::QuantizeA::none;
  if (forced_.kernel == nullptr || problem.b_is_packed) orient(problem);
  return plans_.plan_for(problem, device_, forced_);
}

void Backend::matmul(core::Problem& problem, const core::Resources& resources) {
  const Plan plan = orient_and_plan(problem);
  void* stream = resources.stream;
  if (resources.workspace != nullptr) {
    core::require_workspace(resources, lent_size(problem, plan));
    execute(*driver_, problem, plan, core::align_to_line(resources.workspace), stream);
  } else if (scratch_bytes(problem, plan) == 0) {
    execute(*driver_, problem, plan, nullptr, stream);
  } else {
    std::byte* scratch = driver_->allocate_on(stream, scratch_bytes(problem, plan));
    try {
      execute(*driver_, problem, plan, scratch, stream);
    } catch (...) {
      driver_->release_on(stream, scratch);
      throw;
    }
    driver_->release_on(stream, scratch);
  }
}

std::int64_t Backend::workspace_size(core::Problem& problem, const core::Resources&) const {
  const Plan plan = orient_and_plan(problem);
  return lent_size(problem, plan);
}

std::string Backend::explain(core::Problem& problem, const core::Resources&) const {
  const Plan plan = orient_and_plan(problem);
  return gpu::explain(problem, device_, plan);
}

core::PackedLayout Backend::packed_layout(tilemul_dtype weights, std::int64_t depth,
                                          std::int64_t /*columns*/) const {
  require_floats_or_mxfp4(core::kDTypes[weights].format);
  if (weights == TILEMUL_MXFP4) return {depth, formats::mx::kGpuPackedRows};
  return {core::round_up(depth, kPackedMultiple), kPackedMultiple};
}

std::shared_ptr<void> Backend::allocate(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  return {driver_->allocate(bytes),
          [driver = driver_](std::byte* memory) { driver->release(memory); }};
}

void Backend::convert(const core::Conversion& job, const core::Resources& resources) {
  require_floats_or_mxfp4(job.format());
  gpu::convert(*driver_, job, resources.stream);
}

}  // namespace tilemul::gpu
