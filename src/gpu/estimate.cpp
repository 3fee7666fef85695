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
  int occupancy;        // percent of a wave of blocks that it takes to keep memory busy
};

constexpr Costs kGemv{108, 231, 1, 169, 215, 354, 59, 92, 12};
constexpr Costs kFlat{90, 113, 1, 512, 257, 1, 550, 2555, 8};
constexpr Costs kFma{112, 113, 387, 631, 9, 1, 324, 2745, 7};
constexpr Costs kMma{743, 157, 1, 513, 153, 1, 557, 2873, 2};
constexpr Costs kWgmma{1926, 119, 7, 1, 571, 603, 192, 2387, 2};
// These are counted from instructions and published rates, and have not been fitted.
constexpr Costs kMx{1400, 64, 50, 600, 0, 1, 557, 2000, 2};
constexpr Costs kGemvOfAmd{32, 56, 20, 600, 215, 354, 59, 1200, 12};
constexpr Costs kMfmaF32{115, 56, 100, 900, 0, 200, 600, 2500, 8};
constexpr Costs kMfma{800, 56, 100, 900, 0, 200, 600, 2500, 8};
constexpr Costs kMfmaOfGfx950{1600, 56, 100, 900, 0, 200, 600, 2500, 8};
constexpr Costs kMfmaFp4{6400, 56, 100, 900, 0, 200, 600, 2500, 8};

// Cycles of an SM for a thousand weights, or for as many elements of A.
struct MxCosts {
  int widening;
  int copying;
  int rounding;  // to MXFP4
  int cutting;   // into three pieces
};

const MxCosts& mx_costs_of(const Kernel& kernel, const Device& device) {
  static constexpr MxCosts kNvidia{33, 4, 78, 156};
  static constexpr MxCosts kGfx942{44, 8, 170, 310};
  static constexpr MxCosts kGfx950{12, 8, 170, 310};
  static constexpr MxCosts kScaled{4, 0, 55, 0};
  if (kernel.family == Family::mx) return kNvidia;
  if (kernel.family == Family::mfma_fp4) return kScaled;
  return device.has_fp4 ? kGfx950 : kGfx942;
}

constexpr int kClusterCycles = 637;
constexpr int kClusterSums = 260;  // cycles for a thousand sums between blocks
constexpr int kCombineCycles = 7069;
constexpr int kCopyCycles = 7376;
// Percent that is added when two things of the same length overlap.
constexpr int kOverlapLoss = 45;
// What L2 gives each SM in a cycle when all of them ask. Neighbours in a cluster split K, so they
// ask for none of the same lines and get far less.
constexpr int kCacheBytes = 73;
constexpr int kSplitCacheBytes = 47;

// Sizes are capped at this, so that no product below overflows.
constexpr int64_t kPlenty = 1 << 20;

// Cycles for a thousand bytes of 16-bit elements that are widened one by one. This is no fit.
constexpr int kWidening = 300;

const Costs& costs_of(const Kernel& kernel, const Device& device) {
  switch (kernel.family) {
    case Family::flat: return kFlat;
    case Family::fma: return kFma;
    case Family::mma: return kMma;
    case Family::wgmma: return kWgmma;
    case Family::mx: return kMx;
    case Family::mfma_f32: return kMfmaF32;
    case Family::mfma:
    case Family::mfma_mx: return device.has_fp4 ? kMfmaOfGfx950 : kMfma;
    case Family::mfma_fp4: return kMfmaFp4;
    default: return device.vendor == Vendor::amd ? kGemvOfAmd : kGemv;
  }
}

// As registers and shared memory allow.
int resident_blocks(const Kernel& kernel, const Device& device) {
  return std::clamp(device.shared_bytes_per_sm / kernel.shared_bytes, 1, kernel.blocks_per_sm);
}

// Two things that go on together hinder each other most when they take equally long.
int64_t overlapped(int64_t first, int64_t second) {
  constexpr int64_t kLongest = int64_t{1} << 46;
  const int64_t longer = std::clamp<int64_t>(std::max(first, second), 1, kLongest);
  const int64_t shorter = std::min({first, second, kLongest});
  return longer + shorter * (100 * shorter / longer) * kOverlapLoss / 10000;
}

// Clusters leave some SMs of each group unused, and fewer once SMs take several blocks.
int64_t usable_sms(const Device& device, const Plan& plan, int64_t blocks) {
  if (plan.cluster == 1) return device.sms;
  const int whole = device.clusters[plan.cluster] * plan.cluster;
  if (plan.kernel->blocks_per_sm == 1 || blocks <= whole) return whole;
  return std::min<int64_t>((whole + device.sms) / 2, blocks - 1);
}

}  // namespace

Estimate::Estimate(const core::Problem& problem, const Device& device, const Operand& a,
                   const Operand& b)
    : problem_(problem),
      device_(device),
      a_width_(alignment_of(a, problem.m, problem.k, nullptr)),
      b_width_(alignment_of(b, problem.n, problem.k, nullptr)),
      b_along_k_(b.lines_are_rows) {
  // Each operand comes from memory once.
  const auto capped = [](int64_t size) { return std::min(size, 16 * kPlenty); };
  const int64_t b_bytes =
      problem.quantized ? capped(problem.n) * 17 / 32 : capped(problem.n) * size_of(b.type);
  const int64_t bytes_of_each_k = capped(problem.m) * size_of(a.type) + b_bytes;
  streaming_ = std::min(capped(problem.batch.count()) * bytes_of_each_k, 64 * kPlenty) *
               capped(problem.k) / device.memory_bytes_per_cycle;
}

Estimate::Step Estimate::mxfp4_step_of(const Kernel& kernel) const {
  const Costs& costs = costs_of(kernel, device_);
  // Warps pass over the part of a step that lies beyond K.
  const int64_t depth = std::min<int64_t>(kernel.depth, problem_.k);
  const int64_t inputs = std::min<int64_t>(kernel.rows, problem_.m) * depth;
  const int64_t weights = kernel.columns * depth;
  const MxCosts& each = mx_costs_of(kernel, device_);
  int staging = problem_.quantize_a == QuantizeA::none ? each.copying : each.rounding;
  if (kernel.pieces > 1) staging = each.cutting;
  const int64_t issuing = (inputs * staging + weights * each.widening) / 1000;
  const int64_t multiplying = kernel.pieces * kernel.rows * weights / costs.products_per_cycle;
  const int64_t bytes = inputs * size_of(problem_.a.type) + weights * 17 / 32;
  return {bytes,
          std::max(overlapped(issuing, multiplying), bytes / costs.bytes_per_cycle) + costs.step};
}

Estimate::Step Estimate::step_of(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  if (kernel.takes_mxfp4()) return mxfp4_step_of(kernel);
  const Costs& costs = costs_of(kernel, device_);
  const int64_t rows = std::min<int64_t>(kernel.rows, problem_.m);
  int64_t columns = kernel.columns;
  // The copy engine brings lines along N in whole slabs, which then straddle cache lines.
  if (kernel.family == Family::wgmma && !b_along_k_ && columns % 64 != 0) {
    columns = core::round_up(columns, 64) * 3 / 2;
  }
  const int64_t a_bytes = rows * kernel.depth * size_of(problem_.a.type);
  const int64_t b_bytes = columns * kernel.depth * size_of(problem_.b.type);
  const int64_t multiplying =
      kernel.rows * kernel.columns * kernel.depth / costs.products_per_cycle;
  const int64_t loading = (a_bytes + b_bytes) / costs.bytes_per_cycle;
  const auto narrow_cycles = [&](int64_t bytes, int width, Type type, bool copied) -> int64_t {
    if (kernel.widens() && type != Type::f32) return bytes * kWidening / 1000;
    if (width == 16 || copied) return 0;
    // Two-byte loads cannot be asynchronous, which costs a tile about twice as much again.
    return (width == 2 && !kernel.is_gemv() ? bytes : bytes / width) * costs.narrow_copy / 1000;
  };
  const int64_t narrow = narrow_cycles(a_bytes, a_width_, problem_.a.type, plan.a_copy_bytes > 0) +
                         narrow_cycles(b_bytes, b_width_, problem_.b.type, plan.b_copy_bytes > 0);
  return {a_bytes + b_bytes, std::max(multiplying, loading) + costs.step + narrow};
}

int64_t Estimate::least_cycles(const Plan& plan) const {
  const int64_t tiles =
      std::min(problem_.batch.count(), kPlenty) * plan.row_tiles * plan.column_tiles;
  const int64_t working =
      std::min(tiles, kPlenty) * std::min(plan.steps, kPlenty) * step_of(plan).cycles / device_.sms;
  return overlapped(working, streaming_) + costs_of(*plan.kernel, device_).latency;
}

int64_t Estimate::extra_cycles(const Plan& plan) {
  return (plan.cluster > 1 ? kClusterCycles : 0) + (plan.parts > 1 ? kCombineCycles : 0) +
         (plan.copy_bytes() > 0 ? kCopyCycles : 0);
}

int64_t Estimate::cycles(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const Costs& costs = costs_of(kernel, device_);
  const int64_t matrices = std::min(problem_.batch.count(), kPlenty);
  const int64_t blocks = matrices * (plan.row_tiles * plan.column_tiles * plan.splits());
  const int64_t sms = usable_sms(device_, plan, blocks);
  const int64_t turns = std::min(ceil_div(blocks, sms), 16 * kPlenty);
  const int64_t waves = ceil_div(turns, resident_blocks(kernel, device_));
  const int64_t steps = std::min(ceil_div(plan.steps, plan.splits()), kPlenty);
  const Step step = step_of(plan);
  const int cache_rate = plan.cluster > 1 ? kSplitCacheBytes : kCacheBytes;
  const int64_t caching =
      std::min(blocks, 16 * kPlenty) * step.bytes / (int64_t{device_.sms} * cache_rate);
  const int64_t working = steps * overlapped(turns * step.cycles + waves * costs.stall, caching);

  // A last wave of few blocks leaves memory idle.
  const int64_t resident = sms * resident_blocks(kernel, device_);
  const int64_t missing = resident * costs.occupancy / 100 - ((blocks - 1) % resident + 1);
  const int64_t streaming =
      streaming_ + streaming_ * std::max<int64_t>(missing, 0) / std::max(blocks, resident);
  int64_t total = overlapped(working, streaming) + extra_cycles(plan);

  const int64_t sums = std::min<int64_t>(kernel.rows, problem_.m) * kernel.columns;
  total += turns * (costs.tile + sums * costs.sums / 1000 / plan.cluster);
  if (plan.cluster > 1) {
    total += (waves - 1) * kClusterCycles + turns * (sums * kClusterSums / 1000);
  }
  // A persistent block fills its ring once.
  const bool persistent = kernel.family == Family::wgmma && plan.cluster == 1;
  total += (persistent ? 1 : waves) * costs.latency;

  return total + scratch_bytes(problem_, plan) / device_.memory_bytes_per_cycle;
}

}  // namespace tilemul::gpu
