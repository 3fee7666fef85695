#include "cpu/backend.hpp"

#include <array>

#include "cpu/execute.hpp"
#include "cpu/packing.hpp"

namespace tilemul::cpu {
namespace {

// With room to align the caller's memory.
std::int64_t lent_size(const Plan& plan) {
  return plan.scratch_bytes() + core::kCacheLine - 1;
}

}  // namespace

Backend::Backend(const InstructionSet& isa, const Kernel* forced) : machine_(isa, detect_caches()) {
  machine_.forced = forced;
}

Plan Backend::orient_and_plan(core::Problem& problem, int threads) const {
  if (machine_.forced == nullptr && better_transposed(problem)) {
    problem.transpose();
    problem.canonicalize();
  }
  return make_plan(problem, machine_, threads);
}

void Backend::matmul(core::Problem& problem, const core::Resources& resources) {
  // The planner's estimates are floating point too, and must neither trap nor leave flags.
  const StandardFloatMode mode;
  const Plan plan = orient_and_plan(problem, resources.threads);
  const Team team(pool_, resources.executor);
  const auto run_in = [&](std::byte* scratch) {
    execute(problem, plan, *machine_.isa, team, scratch);
  };
  constexpr std::int64_t kFitsOnStack = 8 << 10;
  if (resources.workspace != nullptr) {
    core::require_workspace(resources, lent_size(plan));
    run_in(core::align_to_line(resources.workspace));
  } else if (plan.scratch_bytes() <= kFitsOnStack) {
    alignas(core::kCacheLine) std::array<std::byte, kFitsOnStack> scratch;
    run_in(scratch.data());
  } else {
    run_in(scratch_.take(plan.scratch_bytes())->data());
  }
}

std::int64_t Backend::workspace_size(core::Problem& problem,
                                     const core::Resources& resources) const {
  const StandardFloatMode mode;
  return lent_size(orient_and_plan(problem, resources.threads));
}

std::string Backend::explain(core::Problem& problem, const core::Resources& resources) const {
  const StandardFloatMode mode;
  const Plan plan = orient_and_plan(problem, resources.threads);
  return cpu::explain(problem, machine_, plan);
}

core::PackedLayout Backend::packed_layout() const {
  return kPackedLayout;
}

std::shared_ptr<void> Backend::allocate(std::int64_t bytes) {
  const auto buffer = std::make_shared<core::Buffer>(bytes);
  return {buffer, buffer->data()};
}

void Backend::pack(const core::Repacking& job, const core::Resources& resources) {
  cpu::pack(job, *machine_.isa, Team(pool_, resources.executor), resources.threads);
}

void Backend::unpack(const core::Repacking& job, const core::Resources& resources) {
  cpu::unpack(job, Team(pool_, resources.executor), resources.threads);
}

}  // namespace tilemul::cpu
