#include "cpu/backend.hpp"

#include <array>

#include "cpu/execute.hpp"
#include "cpu/gather.hpp"
#include "cpu/packing.hpp"
#include "cpu/quantized/convert.hpp"
#include "cpu/quantized/execute.hpp"
#include "cpu/route.hpp"

namespace tilemul::cpu {
namespace {

// With room to align the caller's memory.
std::int64_t lent_size(std::int64_t scratch_bytes) {
  return scratch_bytes + core::kCacheLine - 1;
}

// By a low estimate of the cycles on one core, since waking a worker in vain costs more than
// leaving it asleep.
ThreadPool::Length length_of(const core::Problem& problem, const Machine& machine) {
  constexpr double kWorthWaking = 300e3;  // about 100 microseconds
  const bool in_bytes = problem.quantized && problem.quantize_a != core::QuantizeA::none;
  const bool on_tiles = !problem.quantized && uses_tiles(problem, machine);
  const double per_multiply =
      in_bytes ? 0.2 / machine.isa->lanes : cycles_per_multiply(*machine.isa, on_tiles);
  const double per_weight =
      static_cast<double>(problem.quantized ? 1 : formats::size_of(problem.b.type)) / 24;
  // A streaming A waits for memory as weights do, so the two swap roles.
  const bool swapped = on_tiles && streams_a(problem, machine);
  const auto rows = static_cast<double>(swapped ? problem.n : problem.m);
  const std::int64_t columns = swapped ? problem.m : problem.n;
  const double per_column =
      static_cast<double>(problem.k) * (rows * per_multiply + per_weight) + rows / 4;
  const double cycles = per_column * static_cast<double>(problem.batch.count() * columns);
  return cycles < kWorthWaking ? ThreadPool::Length::brief : ThreadPool::Length::lengthy;
}

Subnormals subnormals_of(const core::Problem& problem) {
  return problem.flush_subnormals ? Subnormals::flushed : Subnormals::honoured;
}

// A member's name would hide the two overloads.
template <class AnyPlan>
std::string text_of(const core::Problem& problem, const Machine& machine, const AnyPlan& plan) {
  return explain(problem, machine, plan);
}

}  // namespace

void orient(core::Problem& problem, const Machine& machine) {
  if (machine.forced.floats != nullptr || !better_transposed(problem, machine)) return;
  problem.transpose();
  problem.canonicalize();
}

Backend::Backend(const Choice& choice, std::span<const CacheTier> tiers)
    : ask_for_tiles_(choice.ask_for_tiles) {
  for (const auto& [fewest_threads, caches] : tiers) {
    tiers_.push_back({fewest_threads, Machine(*choice.isa, caches), std::nullopt});
    if (ask_for_tiles_ != nullptr)
      tiers_.back().without_tiles.emplace(*choice.without_tiles, caches);
  }
}

const Backend::Tier& Backend::tier_of(int threads) const {
  const Tier* tier = &tiers_.back();
  while (tier->fewest_threads > threads) --tier;
  return *tier;
}

const Machine& Backend::granted(const Tier& tier) const {
  return tier.without_tiles && !ask_for_tiles_() ? *tier.without_tiles : tier.machine;
}

const Machine& Backend::machine_for(const core::Problem& problem, const Tier& tier) const {
  if (!tier.without_tiles) return tier.machine;
  const bool on_tiles = problem.quantized ? quantized::uses_tiles(problem, tier.machine)
                                          : uses_tiles(problem, tier.machine);
  return on_tiles ? granted(tier) : tier.machine;
}

template <class Body>
auto Backend::with_plan(core::Problem& problem, int threads, const Body& body) const {
  // The planner's estimates are floating point too, and must neither trap nor leave flags.
  const StandardFloatMode mode(subnormals_of(problem));
  const Tier& tier = tier_of(threads);
  if (problem.quantized) {
    const Machine& chosen = machine_for(problem, tier);
    return body(chosen, quantized::make_plan(problem, chosen, threads));
  }
  // Whether tiles pay depends on which way round the product is.
  orient(problem, tier.machine);
  const Machine& chosen = machine_for(problem, tier);
  if (&chosen != &tier.machine) orient(problem, chosen);
  return body(chosen, make_plan(problem, chosen, threads));
}

template <class Body>
void Backend::with_scratch(std::int64_t bytes, const core::Resources& resources, const Body& body) {
  constexpr std::int64_t kFitsOnStack = 8 << 10;
  if (resources.workspace != nullptr) {
    core::require_workspace(resources, lent_size(bytes));
    body(core::align_to_line(resources.workspace));
  } else if (bytes <= kFitsOnStack) {
    alignas(core::kCacheLine) std::array<std::byte, kFitsOnStack> scratch;
    body(scratch.data());
  } else {
    body(scratch_.take(bytes, resources.threads)->data());
  }
}

[[gnu::flatten]] void Backend::matmul(core::Problem& problem, const core::Resources& resources) {
  with_plan(problem, resources.threads, [&](const Machine& chosen, const auto& plan) {
    with_scratch(plan.scratch_bytes(), resources, [&](std::byte* scratch) {
      const ThreadPool::Length length =
          plan.workers > 1 ? length_of(problem, chosen) : ThreadPool::Length::brief;
      const Team team(pool_, resources.executor, length, subnormals_of(problem));
      execute(problem, plan, *chosen.isa, team, scratch);
    });
  });
}

std::int64_t Backend::workspace_size(core::Problem& problem,
                                     const core::Resources& resources) const {
  return with_plan(problem, resources.threads, [](const Machine& /*chosen*/, const auto& plan) {
    return lent_size(plan.scratch_bytes());
  });
}

std::string Backend::explain(core::Problem& problem, const core::Resources& resources) const {
  return with_plan(problem, resources.threads, [&](const Machine& chosen, const auto& plan) {
    return text_of(problem, chosen, plan);
  });
}

void Backend::gather_matmul(const core::Gather& gather, const core::Resources& resources) {
  const StandardFloatMode mode;
  const core::Problem& problem = gather.problem;
  const Machine& chosen = machine_for(problem, tier_of(resources.threads));
  const GatherPlan plan(gather, chosen, resources.threads);
  with_scratch(plan.scratch_bytes, resources, [&](std::byte* scratch) {
    const Team team(pool_, resources.executor, length_of(problem, chosen), subnormals_of(problem));
    execute(gather, plan, chosen, team, scratch);
  });
}

std::int64_t Backend::gather_workspace_size(const core::Gather& gather,
                                            const core::Resources& resources) const {
  const StandardFloatMode mode;
  const Machine& chosen = machine_for(gather.problem, tier_of(resources.threads));
  return lent_size(GatherPlan(gather, chosen, resources.threads).scratch_bytes);
}

void Backend::convert(const core::Conversion& job, const core::Resources& resources) {
  const auto run = job.format() != nullptr ? quantized::convert : copy_floats;
  with_scratch(WorkQueue::bytes_needed(resources.threads), resources, [&](std::byte* queue_memory) {
    run(job, *tiers_[0].machine.isa, Team(pool_, resources.executor), resources.threads,
        queue_memory);
  });
}

core::PackedLayout Backend::packed_layout(tilemul_dtype weights, std::int64_t depth,
                                          std::int64_t columns) const {
  return cpu::packed_layout(weights, depth, columns);
}

std::shared_ptr<void> Backend::allocate(std::int64_t bytes) {
  const auto buffer = std::make_shared<core::Buffer>(bytes);
  return {buffer, buffer->data()};
}

}  // namespace tilemul::cpu
