#include "cpu/quantized/plan.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "core/failure.hpp"
#include "core/integers.hpp"
#include "cpu/quantized/reader.hpp"
#include "cpu/quantized/side_arrays.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu::quantized {
namespace {

using core::ceil_div;
using core::Problem;
using core::QuantizeA;
using core::round_down;
using core::round_up;

constexpr std::int64_t kFloat = sizeof(float);
constexpr std::int64_t kMaxBlockRows = 384;
constexpr std::int64_t kMaxGroupColumns = 256;
constexpr std::int64_t kSegmentSlices = 32 * kChunkSlices;

// For a few rows, and for many.
struct Families {
  Family direct;
  Family panel;
};
constexpr Families kInF32{Family::f32_direct, Family::f32_panel};
constexpr Families kInInt8{Family::int8_direct, Family::int8_panel};
constexpr Families kInBf16{Family::bf16_direct, Family::bf16_panel};

const formats::Descriptor& format_of(const Problem& problem) {
  return *problem.quantized->format;
}

const Kernel* forced_kernel(const Problem& problem, const Machine& machine) {
  return machine.forced.format == &format_of(problem) ? machine.forced.quantized : nullptr;
}

std::int64_t rows_that_repay_bf16(const Problem& problem, const Machine& machine) {
  if (!format_of(problem).is_integer) return machine.tuning().quantized.rounded_float_rows;
  const TileTuning& tuning = machine.tuning().tiles;
  return format_of(problem).is_exact_in_bf16 ? tuning.exact_quantized_rows : tuning.quantized_rows;
}

// Where A may be rounded.
Families without_bf16(const Problem& problem) {
  return format_of(problem).is_integer ? kInInt8 : kInF32;
}

// They give different bits, so only `auto` may look at M.
Families families_for(const Problem& problem, const Machine& machine) {
  const Kernel* forced = forced_kernel(problem, machine);
  if (problem.quantize_a == QuantizeA::none) {
    const bool exact = problem.a.type == Type::bf16 && format_of(problem).is_exact_in_bf16;
    const bool allowed = forced == nullptr || takes_bf16(forced->family);
    return exact && allowed && machine.isa->quantized_bf16 != nullptr ? kInBf16 : kInF32;
  }
  const Families usual = without_bf16(problem);
  const bool may_pay = machine.isa->quantized_bf16 != nullptr &&
                       (machine.has_tiles() || !format_of(problem).is_integer);
  if (problem.quantize_a != QuantizeA::automatic || !may_pay) return usual;
  if (forced != nullptr) return takes_bf16(forced->family) ? kInBf16 : usual;
  return problem.m >= rows_that_repay_bf16(problem, machine) ? kInBf16 : usual;
}

std::int64_t tallest(const Problem& problem, const Machine& machine, Family family) {
  const auto kernels = machine.route(format_of(problem), family).kernels;
  return kernels.empty() ? 0 : kernels.back().rows;
}

// Decoding twice may cost less than filling a panel, unless each pass also has to transpose.
std::int64_t direct_passes(const Problem& problem, const Machine& machine, Family direct) {
  const QuantizedTuning& tuning = machine.tuning().quantized;
  const formats::Descriptor& format = format_of(problem);
  if (machine.route(format, direct).decodes()) return tuning.float_passes;
  if (!problem.b_is_packed || format.block > kSlice) return 1;
  return takes_int8(direct) ? tuning.int8_passes : tuning.float_passes;
}

std::int64_t most_direct_rows(const Problem& problem, const Machine& machine, Family direct) {
  return direct_passes(problem, machine, direct) * tallest(problem, machine, direct);
}

std::int64_t a_chunk_slices(Family family) {
  return takes_bf16(family) ? kBf16SpanSlices : kChunkSlices;
}

std::int64_t chunk_row_bytes(const Problem& problem, const Machine& machine, Family family) {
  const std::int64_t slices = std::min(problem.k / kSlice, a_chunk_slices(family));
  // An odd number of lines keeps the rows of a tile in different sets of the cache.
  if (takes_bf16(family)) return (slices | 1) * kSlice * size_of(Type::bf16);
  return slices * (takes_int8(family) ? machine.route(format_of(problem), family).form.bytes()
                                      : kSlice * kFloat);
}

std::int64_t row_bytes(const Problem& problem, const Machine& machine, Family family) {
  return ceil_div(problem.k / kSlice, a_chunk_slices(family)) *
         chunk_row_bytes(problem, machine, family);
}

bool suits_dot(const Problem& problem, Families families) {
  using formats::Layout;
  const formats::QuantizedMatrix& b = *problem.quantized;
  return takes_int8(families.direct) && problem.k >= kChunk &&
         (b.layout == Layout::gguf || (b.layout == Layout::standard && b.scales.group_stride == 1));
}

void choose_kernels(const Problem& problem, const Machine& machine, Plan& plan) {
  const Families families = families_for(problem, machine);
  const auto [direct, panel] = families;
  plan.family = problem.m <= most_direct_rows(problem, machine, direct) ? direct : panel;
  // Summing lanes costs each column a fixed amount.
  if (suits_dot(problem, families) && problem.k >= 2 * kChunk &&
      problem.m <= tallest(problem, machine, Family::int8_dot)) {
    plan.family = Family::int8_dot;
  }
  const Kernel* forced = forced_kernel(problem, machine);
  const bool is_forced =
      forced != nullptr && (forced->family == direct || forced->family == panel ||
                            (forced->family == Family::int8_dot && suits_dot(problem, families)));
  if (is_forced) plan.family = forced->family;
  plan.route = &machine.route(format_of(problem), plan.family);
  plan.kernels = plan.route->kernels;
  if (is_forced) plan.kernels = {plan.kernels.data(), forced + 1};
  if (plan.route->is_outer()) {
    plan.outer_kernels = machine.kernels(cpu::Family::outer,
                                         takes_bf16(plan.family) ? Operands::pairs : Operands::f32);
  }
  plan.source = source_of(*problem.quantized);
  plan.makes_panels = !problem.b_is_packed && plan.family != Family::int8_dot;
  plan.requests_stop_at_l2 = machine.tuning().quantized.requests_stop_at_l2;
}

std::int64_t group_columns(const Problem& problem, const Machine& machine, const Plan& plan,
                           int threads) {
  const QuantizedTuning& tuning = machine.tuning().quantized;
  if (plan.family == Family::int8_dot) {
    // Wider groups make longer streams, as long as each thread still gets several.
    return std::clamp(round_down(problem.n / (8 * threads), kPanel), kPanel, 8 * kPanel);
  }
  if (plan.family == Family::bf16_panel && machine.has_tiles()) {
    // L2 cannot feed tiles with both operands, so a strip of A must serve many columns from L1.
    return std::clamp(round_down(problem.n / (4 * threads), 4 * kPanel), 4 * kPanel, 16 * kPanel);
  }
  if (plan.family == Family::f32_panel || plan.family == Family::bf16_panel)
    return tuning.float_columns;
  if (plan.route->decodes()) return plan.kernels[0].columns;
  const Kernel& kernel =
      plan.kernels[tuning.narrows_groups ? std::min(problem.m, std::ssize(plan.kernels)) - 1 : 0];
  const std::int64_t least = plan.requests_stop_at_l2 ? 4 * kPanel : 0;
  const std::int64_t tile = plan.source == Source::packed
                                ? std::max<std::int64_t>(kernel.columns, least)
                                : std::max<std::int64_t>(kPanel, 2 * machine.isa->lanes);
  return std::clamp(round_down(tuning.group_weights / problem.k, tile), tile, kMaxGroupColumns);
}

void cut_depth(const Problem& problem, const Machine& machine, Plan& plan) {
  const QuantizedTuning& tuning = machine.tuning().quantized;
  const std::int64_t least = a_chunk_slices(plan.family);
  plan.segment_slices = kSegmentSlices;
  if (plan.family == Family::int8_dot) {
    // Each lane takes only a part of the blocks.
    plan.span_slices = plan.segment_slices = 4 * kSegmentSlices;
  } else if (plan.route->decodes()) {
    plan.span_slices = least;
  } else {
    plan.span_slices = tuning.direct_depth / kSlice;
  }
  if (format_of(problem).has_side_arrays()) {  // what is made for a span must stay in L1
    const std::int64_t most = (kMostSideEntries << SideEntries(*problem.quantized).shift) / kSlice;
    plan.span_slices = std::min({plan.span_slices, most, plan.makes_panels ? least : most});
  }
}

// Rough cycles for each weight that meets this many rows.
double cost_of_weight(std::int64_t rows, const Machine& machine, Family family) {
  const QuantizedTuning& tuning = machine.tuning().quantized;
  const double speedup = takes_bf16(family) ? machine.isa->pairs->speedup : 1;
  const double per_row = takes_int8(family) ? tuning.int8_per_row : tuning.float_per_row / speedup;
  const double decoding = takes_int8(family) ? tuning.int8_decoding : tuning.float_decoding;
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
  constexpr std::int64_t kFewestRows = 24;
  const std::int64_t rows = plan.band_rows;
  const std::int64_t groups = ceil_div(problem.n, plan.group_columns);
  const double group_cost =
      cost_of_weight(rows, machine, plan.family) * static_cast<double>(problem.k) *
      static_cast<double>(std::min(plan.group_columns, round_up(problem.n, kPanel)));
  const std::int64_t workers =
      workers_for(group_cost * static_cast<double>(groups * matrices), threads);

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
  plan.a_chunk_slices = a_chunk_slices(plan.family);
  plan.a_row_stride = chunk_row_bytes(problem, machine, plan.family);
  plan.a_chunk_stride = plan.band_rows * plan.a_row_stride;
  plan.a_matrix_bytes = plan.band_rows * row_bytes(problem, machine, plan.family);
}

void lay_out_scratch(const Problem& problem, Plan& plan) {
  const std::int64_t panels = plan.group_columns / kPanel;
  const std::int64_t span = round_up(std::min(plan.span_slices, problem.k / kSlice), kChunkSlices);
  const bool is_ragged = plan.makes_panels && problem.n % kPanel != 0;
  const bool gathers = plan.makes_panels && plan.source == Source::beside_scales;
  const bool has_sides = format_of(problem).has_side_arrays();
  const std::int64_t panel_bytes =
      round_up(kPanel * format_of(problem).bytes_of(span * kSlice), kLine);
  const std::int64_t sums_bytes = plan.block_rows * plan.group_columns * kFloat;

  WorkerScratch& scratch = plan.scratch;
  scratch.bytes = panels * span * plan.route->slice_lines * kLine;
  scratch.scales =
      scratch.bytes + (plan.route->fold != nullptr ? kChunkSlices * kByteSliceLines * kLine : 0);
  scratch.ragged = scratch.scales + (gathers ? panels * span * kPanel : 0);
  if (has_sides) scratch.ragged += panels * SideEntries(*problem.quantized).bytes_in(span);
  scratch.packed = scratch.ragged + (is_ragged ? panel_bytes : 0);
  scratch.sums = scratch.packed + (has_sides && plan.makes_panels ? panels * panel_bytes : 0);
  scratch.total = scratch.sums + (problem.k > plan.segment_slices * kSlice ? sums_bytes : 0);
  scratch.size = scratch.total + sums_bytes;
  if (plan.workers > 1) scratch.size = apart_by_pages(scratch.size);
}

}  // namespace

std::int64_t Plan::scratch_bytes() const {
  return WorkQueue::bytes_needed(workers) +
         round_up(band_matrices * a_matrix_bytes, core::kCacheLine) + workers * scratch.size;
}

bool uses_tiles(const Problem& problem, const Machine& machine) {
  return machine.has_tiles() && takes_bf16(families_for(problem, machine).direct);
}

std::int64_t prepared_row_bytes(const Problem& problem, const Machine& machine) {
  const std::int64_t bytes = row_bytes(problem, machine, families_for(problem, machine).panel);
  if (problem.quantize_a != QuantizeA::automatic) return bytes;
  return std::max(bytes, row_bytes(problem, machine, without_bf16(problem).panel));
}

// Each band decodes the weights again and makes the threads meet, so bands are as large as memory
// allows. With a very long K even the fewest rows exceed that.
std::int64_t band_capacity(const Problem& problem, const Machine& machine, int threads) {
  constexpr std::int64_t kFewestRows = 32;  // the tallest tile
  // Zero strides let a small A stand for any number of elements.
  if (problem.k > std::int64_t{1} << 50) {
    core::fail(TILEMUL_OUT_OF_MEMORY,
               "a has too many elements to be prepared for quantised weights");
  }
  return std::max(
      (threads + 1) * machine.band_bytes_per_thread / prepared_row_bytes(problem, machine),
      kFewestRows);
}

Plan make_plan(const Problem& problem, const Machine& machine, int threads, std::int64_t capacity) {
  Plan plan;
  choose_kernels(problem, machine, plan);
  plan.group_columns = group_columns(problem, machine, plan, threads);
  cut_depth(problem, machine, plan);
  cut_blocks(problem, machine, threads, cut_bands(problem, capacity, plan), plan);
  lay_out_prepared_a(problem, machine, plan);
  lay_out_scratch(problem, plan);
  return plan;
}

std::int64_t most_worker_scratch(const Problem& problem, const Machine& machine) {
  // It grows with the rows on each route, and only a few rows take another than the last.
  std::int64_t few =
      problem.quantize_a == QuantizeA::automatic ? rows_that_repay_bf16(problem, machine) : 0;
  for (const Family direct : {Family::f32_direct, Family::int8_direct, Family::bf16_direct}) {
    few = std::max(few, most_direct_rows(problem, machine, direct));
  }
  Problem part = problem;
  part.m = std::min(problem.m, kMaxBlockRows);
  std::int64_t most = 0;
  for (; part.m > 0; part.m = std::min(part.m - 1, few)) {
    most = std::max(most, make_plan(part, machine, 1, kMaxBlockRows).scratch.size);
  }
  return apart_by_pages(most);
}

}  // namespace tilemul::cpu::quantized
