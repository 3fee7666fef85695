#include "gpu/plan_cache.hpp"

#include <algorithm>

namespace tilemul::gpu {

Plan PlanCache::plan_for(const core::Problem& problem, const Device& device, const Forced& forced) {
  if (problem.batch.rank() > kBatchAxes) return make_plan(problem, device, forced);
  const auto number = [](auto value) { return static_cast<std::int64_t>(value); };
  Key key{problem.m,
          problem.n,
          problem.k,
          number(problem.a.type),
          problem.a.row_stride,
          problem.a.column_stride,
          number(problem.b.type),
          problem.b.row_stride,
          problem.b.column_stride,
          number(problem.y.type),
          problem.quantized ? number(problem.quantize_a) : -1};
  for (int i = 0; i < problem.batch.rank(); ++i) {
    const core::BatchAxis& axis = problem.batch.axis(i);
    std::ranges::copy(std::array{axis.extent, axis.strides.a, axis.strides.b},
                      key.end() - 3 * (i + 1));
  }
  std::uint64_t hash = 0;
  for (const std::int64_t word : key)
    hash = (hash + static_cast<std::uint64_t>(word)) * 0x9E3779B97F4A7C15;
  auto& set = sets_[(hash >> 48) % kSets];

  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(set, key, &Entry::key);
  if (found != set.end()) return found->plan;
  const Plan plan = make_plan(problem, device, forced);
  std::shift_right(set.begin(), set.end(), 1);
  set.front() = {key, plan};
  return plan;
}

}  // namespace tilemul::gpu
