#include "gpu/estimate.hpp"

#include <algorithm>

#include "core/integers.hpp"
#include "gpu/operands.hpp"

namespace tilemul::gpu {
namespace {

using core::ceil_div;
using std::int64_t;

// What a family of kernels costs on one SM. The figures are a fit to the times of every kernel and
// split on an H100, so they rank plans and are no description of the hardware.
struct Costs {
  int products_per_cycle;
  int bytes_per_cycle;  // from L2
  int step;             // cycles that each step adds
  int stall;            // cycles of each step that another block could fill
  int narrow_copy;      // cycles for a thousand loads of under 16 bytes
  int tile;             // cycles that each tile adds
  int sums;             // cycles for a thousand sums through the epilogue
  int latency;          // cycles to fill and drain, which blocks that run together share
};

constexpr Costs kGemv{128, 32, 4, 44, 261, 8, 438, 2436};
constexpr Costs kFma{97, 116, 1, 775, 149, 1, 453, 3799};
constexpr Costs kMma{600, 122, 1, 590, 260, 25, 562, 3856};
constexpr Costs kWgmma{2022, 84, 43, 86, 535, 163, 182, 5762};

constexpr int kClusterCycles = 1314;
constexpr int kClusterSums = 335;  // cycles for a thousand sums between blocks
constexpr int kCombineCycles = 7837;
constexpr int kCopyCycles = 9000;
// Percentages: of the shorter of work and streaming, which does not overlap the longer, and of one
// wave of blocks, for which the last stragglers leave memory idle.
constexpr int kOverlapLoss = 9;
constexpr int kTailLoss = 5;

// Sizes are capped at this, so that no product below overflows.
constexpr int64_t kPlenty = 1 << 20;

const Costs& costs_of(const Kernel& kernel) {
  if (kernel.is_gemv()) return kGemv;
  if (kernel.family == Family::fma) return kFma;
  return kernel.family == Family::mma ? kMma : kWgmma;
}

// Clusters leave some SMs of each group unused, and fewer where an SM takes several blocks.
int64_t usable_sms(const Device& device, const Plan& plan) {
  if (plan.cluster == 1) return device.sms;
  const int whole = device.clusters[plan.cluster] * plan.cluster;
  return plan.kernel->blocks_per_sm == 1 ? whole : (whole + device.sms) / 2;
}

}  // namespace

Estimate::Estimate(const core::Problem& problem, const Device& device, const Operand& a,
                   const Operand& b)
    : problem_(problem),
      device_(device),
      a_width_(alignment_of(a, problem.m, problem.k, nullptr)),
      b_width_(alignment_of(b, problem.n, problem.k, nullptr)) {}

int64_t Estimate::step_cycles(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const Costs& costs = costs_of(kernel);
  const int64_t rows = std::min<int64_t>(kernel.rows, problem_.m);
  const int64_t a_bytes = rows * kernel.depth * size_of(problem_.a.type);
  const int64_t b_bytes = kernel.columns * kernel.depth * size_of(problem_.b.type);
  const int64_t multiplying =
      kernel.rows * kernel.columns * kernel.depth / costs.products_per_cycle;
  const int64_t loading = (a_bytes + b_bytes) / costs.bytes_per_cycle;
  const auto narrow_loads = [&](int64_t bytes, int width, Type type, bool copied) -> int64_t {
    // The FMA kernels widen 16-bit elements one by one.
    if (kernel.family == Family::fma && type != Type::f32) return 2 * bytes;
    if (width == 16 || copied) return 0;
    // Two-byte loads cannot be asynchronous, which costs a tile about twice as much again.
    return width == 2 && !kernel.is_gemv() ? bytes : bytes / width;
  };
  const int64_t narrow = narrow_loads(a_bytes, a_width_, problem_.a.type, plan.a_copy_bytes > 0) +
                         narrow_loads(b_bytes, b_width_, problem_.b.type, plan.b_copy_bytes > 0);
  return std::max(multiplying, loading) + costs.step + narrow * costs.narrow_copy / 1000;
}

int64_t Estimate::cycles(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const Costs& costs = costs_of(kernel);
  const int64_t bandwidth = device_.memory_bytes_per_cycle;
  const int64_t matrices = std::min(problem_.batch.count(), kPlenty);
  const int64_t blocks = matrices * (plan.row_tiles * plan.column_tiles * plan.splits());
  const int64_t turns = std::min(ceil_div(blocks, usable_sms(device_, plan)), 16 * kPlenty);
  const int64_t waves = ceil_div(turns, kernel.blocks_per_sm);
  const int64_t steps = std::min(ceil_div(plan.steps, plan.splits()), kPlenty);
  const int64_t working = steps * (turns * step_cycles(plan) + waves * costs.stall);

  // B comes from memory once.
  const int64_t columns = std::min(matrices * std::min(problem_.n, 16 * kPlenty), 16 * kPlenty);
  const int64_t streaming =
      columns * std::min(problem_.k, 16 * kPlenty) * size_of(problem_.b.type) / bandwidth;
  int64_t total = std::max(working, streaming) + std::min(working, streaming) * kOverlapLoss / 100 +
                  streaming * kTailLoss / 100 / waves;

  const int64_t sums = std::min<int64_t>(kernel.rows, problem_.m) * kernel.columns;
  total += turns * (costs.tile + sums * costs.sums / 1000 / plan.cluster);
  if (plan.cluster > 1) total += waves * kClusterCycles + turns * (sums * kClusterSums / 1000);
  // A persistent block fills its ring once.
  const bool persistent = kernel.family == Family::wgmma && plan.cluster == 1;
  total += (persistent ? 1 : waves) * costs.latency;

  if (plan.parts > 1) total += kCombineCycles;
  if (plan.copy_bytes() > 0) total += kCopyCycles;
  return total + scratch_bytes(problem_, plan) / bandwidth;
}

}  // namespace tilemul::gpu
