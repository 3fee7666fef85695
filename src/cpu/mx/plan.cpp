#include "cpu/mx/plan.hpp"

#include <algorithm>
#include <utility>

#include "core/buffer.hpp"
#include "core/failure.hpp"
#include "core/integers.hpp"
#include "cpu/mx/pairs.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu::mx {
namespace {

using core::ceil_div;
using core::Problem;
using core::round_down;
using core::round_up;

constexpr std::int64_t kFloat = sizeof(float);
constexpr std::int64_t kMaxBlockRows = 384;
constexpr std::int64_t kMaxGroupColumns = 256;
constexpr std::int64_t kSegmentBlocks = 32 * kChunkBlocks;
constexpr std::int64_t kDirectSpanBlocks = 16 * kChunkBlocks;

bool quantizes_a(const Problem& problem) {
  return problem.quantize_a != core::QuantizeA::none;
}

// The two ways to sum an unquantised A give different bits, so this does not look at M.
bool multiplies_pairs(const Problem& problem, const Machine& machine) {
  const Kernel* forced = machine.forced_mx;
  return machine.isa->mx_pairs != nullptr && problem.a.type == Type::bf16 &&
         !quantizes_a(problem) && (forced == nullptr || is_in_pairs(forced->family));
}

// For a few rows, and for many.
std::pair<Family, Family> families_for(const Problem& problem, const Machine& machine) {
  if (quantizes_a(problem)) return {Family::integer, Family::decoded};
  if (multiplies_pairs(problem, machine)) return {Family::pairs, Family::paired};
  return {Family::floats, Family::widened};
}

// Decoding twice may cost less than expanding, unless each pass also has to transpose.
std::int64_t most_direct_rows(const Problem& problem, const Machine& machine) {
  const std::int64_t passes = problem.b_is_packed ? machine.isa->mx->packed_passes : 1;
  return passes * machine.mx_kernels(families_for(problem, machine).first).back().rows;
}

std::int64_t a_chunk_blocks(const Problem& problem, const Machine& machine) {
  return multiplies_pairs(problem, machine) ? kPairSpanBlocks : kChunkBlocks;
}

std::int64_t chunk_row_bytes(const Problem& problem, const Machine& machine) {
  const std::int64_t blocks = std::min(problem.k / kBlock, a_chunk_blocks(problem, machine));
  // An odd number of lines keeps the rows of a tile in different sets of the cache.
  if (multiplies_pairs(problem, machine)) return (blocks | 1) * kBlock * size_of(Type::bf16);
  return blocks * (quantizes_a(problem) ? std::int64_t{sizeof(IntegerBlock)} : kBlock * kFloat);
}

bool suits_dot(const Problem& problem) {
  using formats::mx::Layout;
  const formats::mx::Matrix& b = *problem.mx;
  return quantizes_a(problem) && problem.k >= kChunk &&
         (b.layout == Layout::gguf || (b.layout == Layout::standard && b.scale_block_stride == 1));
}

void choose_kernels(const Problem& problem, const Machine& machine, Plan& plan) {
  plan.source = problem.b_is_packed ? Source::packed : Source::rows;
  if (problem.mx->layout == formats::mx::Layout::gguf) plan.source = Source::gguf;
  const auto [direct, expanded] = families_for(problem, machine);
  plan.family = problem.m <= most_direct_rows(problem, machine) ? direct : expanded;
  // Summing lanes costs each column a fixed amount.
  if (suits_dot(problem) && problem.k >= 2 * kChunk &&
      problem.m <= machine.mx_kernels(Family::dot).back().rows) {
    plan.family = Family::dot;
  }
  plan.kernels = machine.mx_kernels(plan.family);
  if (const Kernel* forced = machine.forced_mx;
      forced != nullptr && (forced->family == direct || forced->family == expanded ||
                            (forced->family == Family::dot && suits_dot(problem)))) {
    plan.family = forced->family;
    plan.kernels = {machine.mx_kernels(plan.family).data(), forced + 1};
  }
  if (plan.family == Family::paired) {
    plan.outer_kernels = machine.kernels(cpu::Family::outer, Operands::pairs);
  }
}

std::int64_t group_columns(const Problem& problem, const Machine& machine, const Plan& plan,
                           int threads) {
  if (plan.family == Family::dot) {
    // Wider groups make longer streams, as long as each thread still gets several.
    return std::clamp(round_down(problem.n / (8 * threads), kPanel), kPanel, 8 * kPanel);
  }
  if (plan.family == Family::paired && uses_tiles(problem, machine)) {
    // L2 cannot feed tiles with both operands, so a strip of A must serve many columns from L1.
    return std::clamp(round_down(problem.n / (4 * threads), 4 * kPanel), 4 * kPanel, 12 * kPanel);
  }
  if (plan.family == Family::widened || plan.family == Family::paired) return 4 * kPanel;
  if (plan.family == Family::decoded) return plan.kernels[0].columns;
  const std::int64_t tile = plan.source == Source::packed
                                ? plan.kernels[0].columns
                                : in_place_panels(machine.isa->lanes) * kPanel;
  // Enough weights to repay the epilogue's call, and few enough to be prefetched into L1.
  constexpr std::int64_t kWeights = 32 << 10;
  return std::clamp(round_down(kWeights / problem.k, tile), tile, kMaxGroupColumns);
}

// Rough cycles for each weight that meets this many rows.
double cost_of_weight(std::int64_t rows, const Problem& problem, const Machine& machine) {
  const bool in_pairs = multiplies_pairs(problem, machine);
  const double per_row =
      quantizes_a(problem) ? 0.22 : 0.5 / (in_pairs ? machine.isa->pairs->speedup : 1);
  const double decoding = quantizes_a(problem) ? 0.35 : 1;
  return (decoding + per_row * static_cast<double>(rows)) / machine.isa->lanes;
}

// Returns how many matrices of the batch a band serves. Bands are as equal as whole tiles allow.
std::int64_t cut_bands(const Problem& problem, std::int64_t capacity, Plan& plan) {
  std::int64_t distinct = 1;
  for (int axis = 0; axis < problem.batch.rank(); ++axis) {
    if (problem.batch.axis(axis).strides.a != 0) distinct *= problem.batch.axis(axis).extent;
  }
  if (problem.m <= capacity) {
    plan.band_rows = problem.m;
    plan.band_matrices = ceil_div(distinct, ceil_div(distinct, capacity / problem.m));
  } else {
    const std::int64_t tile = plan.kernels.back().rows;
    const std::int64_t bands = ceil_div(problem.m, round_down(capacity, tile));
    plan.band_rows = round_up(ceil_div(problem.m, bands), tile);
  }
  return problem.batch.count() / distinct * plan.band_matrices;
}

// Blocks cost nothing to start, so they are small, and the threads finish together. Rows are cut
// only when they must be, since each block of them decodes the weights again.
void cut_blocks(const Problem& problem, const Machine& machine, int threads, std::int64_t matrices,
                Plan& plan) {
  constexpr double kWorthAThread = 8000;
  constexpr double kWorthAnItem = 4000;
  constexpr std::int64_t kFewestRows = 24;
  const std::int64_t rows = plan.band_rows;
  const std::int64_t groups = ceil_div(problem.n, plan.group_columns);
  const double group_cost =
      cost_of_weight(rows, problem, machine) * static_cast<double>(problem.k) *
      static_cast<double>(std::min(plan.group_columns, round_up(problem.n, kPanel)));
  const double useful = group_cost * static_cast<double>(groups * matrices) / kWorthAThread;
  const auto workers = static_cast<std::int64_t>(std::clamp<double>(useful, 1, threads));

  std::int64_t row_blocks = ceil_div(rows, kMaxBlockRows);
  if (workers > 1) {
    row_blocks = std::max(row_blocks,
                          std::min(ceil_div(4 * workers, groups * matrices), rows / kFewestRows));
  }
  const std::int64_t multiple = plan.kernels.back().rows;
  plan.block_rows = std::min({round_up(ceil_div(rows, row_blocks), multiple), rows, kMaxBlockRows});
  plan.row_blocks = ceil_div(rows, plan.block_rows);
  const auto groups_per_block = static_cast<std::int64_t>(std::max(1.0, kWorthAnItem / group_cost));
  plan.block_columns = std::min(problem.n, groups_per_block * plan.group_columns);
  plan.column_blocks = ceil_div(problem.n, plan.block_columns);
  plan.items = matrices * plan.row_blocks * plan.column_blocks;
  plan.workers = static_cast<int>(std::min(workers, plan.items));
}

void lay_out_prepared_a(const Problem& problem, const Machine& machine, Plan& plan) {
  plan.a_chunk_blocks = a_chunk_blocks(problem, machine);
  plan.a_row_stride = chunk_row_bytes(problem, machine);
  plan.a_chunk_stride = plan.band_rows * plan.a_row_stride;
  plan.a_matrix_bytes = plan.band_rows * prepared_row_bytes(problem, machine);
}

void lay_out_scratch(const Problem& problem, Plan& plan) {
  const std::int64_t panels = plan.group_columns / kPanel;
  const std::int64_t span = std::min(plan.span_blocks, problem.k / kBlock);
  std::int64_t expanded_block = 0;
  if (plan.family == Family::decoded) expanded_block = kDecodedBlockBytes;
  if (plan.family == Family::widened) expanded_block = kWidenedBlockBytes;
  if (plan.family == Family::paired) expanded_block = kPairedBlockBytes;
  const bool gathers = plan.makes_panels();
  const std::int64_t sums_bytes = plan.block_rows * plan.group_columns * kFloat;

  WorkerScratch& scratch = plan.scratch;
  scratch.scales = panels * round_up(span, kChunkBlocks) * expanded_block;
  scratch.ragged = scratch.scales + (gathers ? panels * round_up(span, kChunkBlocks) * kPanel : 0);
  scratch.sums =
      scratch.ragged +
      (gathers && problem.n % kPanel != 0 ? round_up(span * kPackedBlockBytes, kLine) : 0);
  scratch.total = scratch.sums + (problem.k > plan.segment_blocks * kBlock ? sums_bytes : 0);
  scratch.size = scratch.total + sums_bytes;
  if (plan.workers > 1) scratch.size = apart_by_pages(scratch.size);
}

}  // namespace

std::int64_t Plan::scratch_bytes() const {
  return WorkQueue::bytes_needed(workers) +
         round_up(band_matrices * a_matrix_bytes, core::kCacheLine) + workers * scratch.size;
}

bool uses_tiles(const Problem& problem, const Machine& machine) {
  return multiplies_pairs(problem, machine) && machine.has_tiles();
}

std::int64_t prepared_row_bytes(const Problem& problem, const Machine& machine) {
  return ceil_div(problem.k / kBlock, a_chunk_blocks(problem, machine)) *
         chunk_row_bytes(problem, machine);
}

// Each band decodes the weights again and makes the threads meet, so bands are as large as memory
// allows. With a very long K even the fewest rows exceed that.
std::int64_t band_capacity(const Problem& problem, const Machine& machine, int threads) {
  constexpr std::int64_t kFewestRows = 32;  // the tallest tile
  // Zero strides let a small A stand for any number of elements.
  if (problem.k > std::int64_t{1} << 50) {
    core::fail(TILEMUL_OUT_OF_MEMORY, "a has too many elements to be prepared for MXFP4 weights");
  }
  return std::max(
      (threads + 1) * machine.band_bytes_per_thread / prepared_row_bytes(problem, machine),
      kFewestRows);
}

Plan make_plan(const Problem& problem, const Machine& machine, int threads, std::int64_t capacity) {
  Plan plan;
  choose_kernels(problem, machine, plan);
  plan.span_blocks = is_direct(plan.family) ? kDirectSpanBlocks : a_chunk_blocks(problem, machine);
  plan.segment_blocks = kSegmentBlocks;
  // Each lane takes only a part of the blocks.
  if (plan.family == Family::dot) plan.span_blocks = plan.segment_blocks = 4 * kSegmentBlocks;
  plan.group_columns = group_columns(problem, machine, plan, threads);
  cut_blocks(problem, machine, threads, cut_bands(problem, capacity, plan), plan);
  lay_out_prepared_a(problem, machine, plan);
  lay_out_scratch(problem, plan);
  return plan;
}

std::int64_t most_worker_scratch(const Problem& problem, const Machine& machine) {
  // It grows with the rows on each route, and only a few rows take a direct one.
  const std::int64_t few =
      most_direct_rows(problem, machine) + std::ssize(machine.mx_kernels(Family::dot));
  Problem part = problem;
  part.m = std::min(problem.m, kMaxBlockRows);
  std::int64_t most = 0;
  for (; part.m > 0; part.m = std::min(part.m - 1, few)) {
    most = std::max(most, make_plan(part, machine, 1, kMaxBlockRows).scratch.size);
  }
  return apart_by_pages(most);
}

}  // namespace tilemul::cpu::mx
