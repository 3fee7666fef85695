#include "cpu/mx/worker.hpp"

#include <algorithm>

#include "cpu/mx/pairs.hpp"
#include "cpu/mx/repair.hpp"

namespace tilemul::cpu::mx {
namespace {

// The strip's prefetches, spread over the steps of an outer kernel.
Prefetcher walk_ahead(const Strip& strip, const cpu::Kernel& kernel) {
  const std::int64_t bytes = strip.ahead_step * strip.panels * strip.blocks;
  const std::int64_t steps = core::ceil_div(strip.blocks * kBlock, kernel.depth_step);
  const std::int64_t tiles =
      core::ceil_div(strip.rows, kernel.rows) * core::ceil_div(strip.columns, kernel.columns);
  const std::int64_t step = core::ceil_div(bytes, tiles * steps * kernel.prefetches_per_step);
  return {.next = strip.ahead,
          .step = static_cast<std::uintptr_t>(std::min(step, kLine)),
          .run = strip.ahead,
          .run_bytes = static_cast<std::uintptr_t>(bytes),
          .runs = 1,
          .stretch = steps};
}

}  // namespace

Block block_at(const core::Problem& problem, const Plan& plan, std::int64_t band_rows,
               std::int64_t index) {
  const std::int64_t row = index / plan.column_blocks * plan.block_rows;
  const std::int64_t column = index % plan.column_blocks * plan.block_columns;
  return {{},
          row,
          column,
          std::min(plan.block_rows, band_rows - row),
          std::min(plan.block_columns, problem.n - column)};
}

void Worker::compute(const Block& block, const std::byte* prepared) const {
  const std::int64_t end = block.column + block.columns;
  for (Block group = block; group.column < end; group.column += group.columns) {
    group.columns = std::min(plan_.group_columns, end - group.column);
    if (plan_.makes_panels() && group.columns > kPanel) {
      group.columns = core::round_down(group.columns, kPanel);
    }
    compute_group(group, prepared);
  }
}

void Worker::compute_group(const Block& group, const std::byte* prepared) const {
  const Weights weights = problem_.mx->shifted(group.offsets.b, group.offsets.scales);
  const Sums total{reinterpret_cast<float*>(scratch_ + plan_.scratch.total), plan_.group_columns};
  const Sums later{reinterpret_cast<float*>(scratch_ + plan_.scratch.sums), plan_.group_columns};
  const std::int64_t blocks = problem_.k / kBlock;

  Strip strip;
  strip.a_row_stride = plan_.a_row_stride;
  strip.a_chunk_stride = plan_.a_chunk_stride;
  strip.panels = core::ceil_div(group.columns, kPanel);
  strip.columns = group.columns;
  strip.sums_stride = plan_.group_columns;
  for (Span span{group.column, group.columns, 0, 0}; span.block < blocks;
       span.block += span.blocks) {
    span.blocks = std::min(plan_.span_blocks, blocks - span.block);
    const bool first_segment = span.block < plan_.segment_blocks;
    strip.a = prepared + plan_.a_offset(group.row, span.block);
    strip.rows = group.rows;
    strip.blocks = span.blocks;
    strip.sums = first_segment ? total.data : later.data;
    if (span.block % plan_.segment_blocks == 0) {
      std::fill_n(strip.sums, group.rows * strip.sums_stride, 0.0F);
    }
    if (plan_.family == Family::dot) {
      strip.b = point_at_span(weights, span);
    } else {
      strip.b = read_span(weights, span, scratch_ + plan_.scratch.scales,
                          scratch_ + plan_.scratch.ragged);
      aim_at_next_group(weights, span, strip);
    }
    if (plan_.family == Family::paired) {
      run_outer_kernels(strip);
    } else {
      if (!is_direct(plan_.family)) expand(strip);
      run_strips(strip);
    }
    const std::int64_t reached = span.block + span.blocks;
    if (!first_segment && (reached % plan_.segment_blocks == 0 || reached == blocks)) {
      isa_.add(total, later, group.rows, group.columns);
    }
  }
  if (!isa_.mx->rescale(total, group.rows, group.columns, 1 / excess_of(problem_.quantize_a))) {
    repair(problem_, group, total);
  }
  finish_rows(problem_, isa_, group, total);
}

// Dense weights are one run of memory, which is fetched in the order of its addresses. The rows of
// others are left to the hardware.
void Worker::aim_at_next_group(const Weights& weights, const Span& span, Strip& strip) const {
  const std::int64_t next = span.column + strip.panels * kPanel;
  const std::int64_t block_bytes = formats::mx::block_bytes(weights.layout);
  strip.ahead = reinterpret_cast<std::uintptr_t>(strip.b.data);
  strip.ahead_step = 0;
  if (plan_.source == Source::packed && is_direct(plan_.family)) {
    const bool last_span = (span.block + span.blocks) * kBlock == problem_.k;
    strip.ahead += last_span ? strip.panels * strip.b.panel_stride - span.block * kPackedBlockBytes
                             : span.blocks * kPackedBlockBytes;
    return;
  }
  if (next >= problem_.n) return;
  prefetch_scales(weights,
                  {next, std::min(span.columns, problem_.n - next), span.block, span.blocks});
  if (weights.row_stride != problem_.k / kBlock * block_bytes) return;
  strip.ahead_step = kPanel * block_bytes;
  strip.ahead = reinterpret_cast<std::uintptr_t>(weights.data + next * weights.row_stride) +
                span.block * strip.panels * strip.ahead_step;
}

// The prefetches are then spread over all the rows.
void Worker::expand(Strip& strip) const {
  const bool decoded = plan_.family == Family::decoded;
  const auto& routines = decoded ? isa_.mx->decode : isa_.mx->widen;
  std::byte* expanded = scratch_ + plan_.scratch.expanded;
  routines[static_cast<int>(plan_.source)](strip.b, strip.panels, strip.blocks, expanded);
  strip.b.data = expanded;
  const std::int64_t tallest = plan_.kernels.back().rows;
  if (decoded) {
    const std::int64_t tiles = strip.rows / tallest + strip.rows % tallest;
    strip.ahead_step = core::ceil_div(strip.ahead_step * strip.panels, tiles);
  } else {
    const std::int64_t strips = core::ceil_div(strip.rows, tallest);
    strip.ahead_step = core::ceil_div(strip.ahead_step, kWidenedPrefetches * strips);
  }
}

void Worker::run_strips(Strip& strip) const {
  const auto source = static_cast<int>(plan_.source);
  if (plan_.family == Family::decoded) return plan_.kernels[0].run[source](strip);
  for (std::int64_t left = strip.rows; left > 0;) {
    strip.rows = strip_rows(left, plan_.kernels.back().rows);
    kernel_for(plan_.kernels, strip.rows).run[source](strip);
    if (is_direct(plan_.family)) strip.ahead_step = 0;
    left -= strip.rows;
    strip.a += strip.rows * strip.a_row_stride;
    strip.sums += strip.rows * strip.sums_stride;
  }
}

void Worker::run_outer_kernels(const Strip& strip) const {
  std::byte* panels = scratch_ + plan_.scratch.expanded;
  isa_.mx_pairs->expand[static_cast<int>(plan_.source)](strip.b, strip.panels, strip.blocks,
                                                        panels);
  cpu::Strip outer{};
  outer.a = strip.a;
  outer.a_stride = strip.a_row_stride;
  outer.b = {panels, kLine, strip.blocks * kPairedBlockBytes};
  outer.depth = strip.blocks * kBlock;
  outer.columns = strip.columns;
  outer.sums = strip.sums;
  outer.sums_stride = strip.sums_stride;
  outer.accumulate = true;
  outer.next_b = walk_ahead(strip, plan_.outer_kernels.back());
  const std::int64_t tallest = plan_.outer_kernels.back().rows;
  const bool on_tiles = isa_.pairs->return_tiles != nullptr;
  for (std::int64_t left = strip.rows; left > 0; left -= outer.rows) {
    outer.rows = on_tiles ? std::min(left, tallest) : strip_rows(left, tallest);
    kernel_for(plan_.outer_kernels, outer.rows).run(outer);
    outer.a += outer.rows * outer.a_stride;
    outer.sums += outer.rows * outer.sums_stride;
  }
  if (on_tiles) isa_.pairs->return_tiles(outer.tiles);
}

}  // namespace tilemul::cpu::mx
