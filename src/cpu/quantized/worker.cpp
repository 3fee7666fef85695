#include "cpu/quantized/worker.hpp"

#include <algorithm>

#include "cpu/quantized/mxfp4_layouts.hpp"
#include "cpu/quantized/repair.hpp"

namespace tilemul::cpu::quantized {
namespace {

// The strip's prefetches, spread over the steps of an outer kernel.
Prefetcher walk_ahead(const Strip& strip, const cpu::Kernel& kernel) {
  const std::int64_t steps = core::ceil_div(strip.slices * kSlice, kernel.depth_step);
  const std::int64_t tiles =
      core::ceil_div(strip.rows, kernel.rows) * core::ceil_div(strip.columns, kernel.columns);
  const std::int64_t step =
      core::ceil_div(strip.ahead.bytes * strip.panels, tiles * steps * kernel.prefetches_per_step);
  return {.next = strip.ahead.address,
          .step = static_cast<std::uintptr_t>(std::min(step, kLine)),
          .run = strip.ahead.address,
          .run_bytes = static_cast<std::uintptr_t>(strip.ahead.bytes),
          .run_stride = static_cast<std::uintptr_t>(strip.ahead.panel_stride),
          .runs = strip.panels,
          .stretch = steps};
}

Prefetcher walk_over(const std::byte* data, std::int64_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  return {.next = start,
          .step = kLine,
          .run = start,
          .run_bytes = static_cast<std::uintptr_t>(bytes),
          .runs = 1};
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
    if (plan_.makes_panels && group.columns > kPanel)
      group.columns = core::round_down(group.columns, kPanel);
    compute_group(group, prepared);
  }
}

void Worker::compute_group(const Block& group, const std::byte* prepared) const {
  const Weights weights = weights_of(problem_, group.offsets);
  const Sums total{reinterpret_cast<float*>(scratch_ + plan_.scratch.total), plan_.group_columns};
  const Sums later{reinterpret_cast<float*>(scratch_ + plan_.scratch.sums), plan_.group_columns};
  const std::int64_t slices = problem_.k / kSlice;

  Strip strip{};
  strip.a_row_stride = plan_.a_row_stride;
  strip.a_chunk_stride = plan_.a_chunk_stride;
  strip.panels = core::ceil_div(group.columns, kPanel);
  strip.columns = group.columns;
  strip.sums_stride = plan_.group_columns;
  strip.stops_at_l2 = plan_.requests_stop_at_l2;
  for (Span span{group.column, group.columns, 0, 0}; span.slice < slices;
       span.slice += span.slices) {
    span.slices = std::min(plan_.span_slices, slices - span.slice);
    const bool first_segment = span.slice < plan_.segment_slices;
    strip.a = prepared + plan_.a_offset(group.row, span.slice);
    strip.rows = group.rows;
    strip.slices = span.slices;
    strip.sums = first_segment ? total.data : later.data;
    if (span.slice % plan_.segment_slices == 0) {
      std::fill_n(strip.sums, group.rows * strip.sums_stride, 0.0F);
    }
    find_weights(weights, span, strip);
    if (plan_.route->decodes()) decode(strip);
    plan_.route->is_outer() ? run_outer_kernels(strip) : run_strips(strip);
    const std::int64_t reached = span.slice + span.slices;
    if (!first_segment && (reached % plan_.segment_slices == 0 || reached == slices)) {
      isa_.add(total, later, group.rows, group.columns);
    }
  }
  settle(group, total);
  finish_rows(problem_, isa_, group, total);
}

void Worker::find_weights(const Weights& weights, const Span& span, Strip& strip) const {
  if (plan_.family == Family::int8_dot) {
    strip.b = point_at_span(weights, span);
    return;
  }
  std::byte* scales = scratch_ + plan_.scratch.scales;
  std::byte* ragged = scratch_ + plan_.scratch.ragged;
  if (weights.format->has_side_arrays()) {
    Span next{span.column, span.columns, span.slice + span.slices, span.slices};
    if (next.slice == problem_.k / kSlice)
      next = {span.column + span.columns, span.columns, 0, span.slices};
    strip.b = read_span(*isa_.quantized, weights, span, next, scales, ragged,
                        scratch_ + plan_.scratch.packed);
  } else {
    strip.b = read_span(weights, span, scales, ragged);
  }
  aim_prefetches(weights, span, strip);
}

// Each packed panel is a stream, which runs to the end of K and on into a panel of the next group.
// Dense weights in place are read across their rows, so the next group's are fetched in the order
// of their addresses. The rows of others are left to the hardware.
void Worker::aim_prefetches(const Weights& weights, const Span& span, Strip& strip) const {
  const formats::Format& format = *weights.format;
  const std::int64_t chunk_bytes = kChunk / format.block * block_bytes(format, weights.layout);
  const auto panel_bytes = [&](std::int64_t slices) {
    return slices * chunk_bytes * (kPanel / kChunkSlices);
  };
  const std::int64_t slices = problem_.k / kSlice;
  const std::int64_t stride = kPanel * weights.row_stride;
  const std::uintptr_t here = reinterpret_cast<std::uintptr_t>(weights.data) +
                              span.column * weights.row_stride + panel_bytes(span.slice);
  const std::int64_t next = span.column + strip.panels * kPanel;
  if (problem_.b_is_packed) {
    strip.ahead = {here, stride, panel_bytes(slices - span.slice)};
    strip.jump = strip.panels * stride - panel_bytes(slices);
    if (!plan_.route->decodes()) return;
    const std::int64_t left = slices - span.slice - span.slices;
    strip.ahead.address += panel_bytes(span.slices) + (left == 0 ? strip.jump : 0);
    strip.ahead.bytes = panel_bytes(std::min(plan_.span_slices, left == 0 ? slices : left));
    return;
  }
  const bool follows = next < problem_.n && stride == panel_bytes(slices);
  strip.ahead = {here + (follows ? strip.panels * stride : 0), stride,
                 follows ? panel_bytes(span.slices) : 0};
  if (next < problem_.n && plan_.source == Source::beside_scales) {
    prefetch_side_scales(
        {weights}, {next, std::min(span.columns, problem_.n - next), span.slice, span.slices});
  }
}

void Worker::decode(Strip& strip) const {
  const Route& route = *plan_.route;
  const Decode from_source = route.decode[static_cast<int>(plan_.source)];
  const Codes from = strip.b;
  strip.b = {scratch_, strip.slices * route.slice_lines * kLine};
  if (route.fold == nullptr) return from_source(from, strip.panels, strip.slices, scratch_);
  // A chunk of a panel at a time, so that its bytes stay in L1.
  std::byte* bytes = scratch_ + plan_.scratch.bytes;
  const std::int64_t columns_in_step = plan_.source == Source::packed ? kPanel : 1;
  for (std::int64_t panel = 0; panel < strip.panels; ++panel) {
    for (std::int64_t first = 0; first < strip.slices; first += kChunkSlices) {
      const std::int64_t slices = std::min(kChunkSlices, strip.slices - first);
      Codes chunk = from;
      chunk.data += panel * from.panel_stride +
                    columns_in_step * problem_.quantized->format->bytes_of(first * kSlice);
      chunk.scales += panel * from.scale_stride;
      chunk.k = static_cast<int>(first * kSlice);
      from_source(chunk, 1, slices, bytes);
      route.fold({bytes}, 1, slices,
                 scratch_ + panel * strip.b.panel_stride + first * route.slice_lines * kLine);
    }
  }
}

void Worker::run_strips(Strip& strip) const {
  const auto source = static_cast<int>(plan_.source);
  if (plan_.family == Family::int8_panel) return plan_.kernels[0].run[source](strip);
  const std::int64_t tallest = plan_.kernels.back().rows;
  const bool shares_prefetches = strip.rows > tallest && plan_.route->decodes();
  if (shares_prefetches)
    strip.ahead.bytes = core::ceil_div(strip.ahead.bytes, core::ceil_div(strip.rows, tallest));
  for (std::int64_t left = strip.rows; left > 0; left -= strip.rows) {
    strip.rows = strip_rows(left, tallest);
    kernel_for(plan_.kernels, strip.rows).run[source](strip);
    if (shares_prefetches) strip.ahead.address += strip.ahead.bytes;
    strip.a += strip.rows * strip.a_row_stride;
    strip.sums += strip.rows * strip.sums_stride;
  }
}

void Worker::run_outer_kernels(const Strip& strip) const {
  cpu::Strip outer{};
  outer.a = strip.a;
  outer.a_stride = strip.a_row_stride;
  outer.b = {strip.b.data, kLine, strip.b.panel_stride};
  outer.depth = strip.slices * kSlice;
  outer.columns = strip.columns;
  outer.sums = strip.sums;
  outer.sums_stride = strip.sums_stride;
  outer.accumulate = true;
  outer.next_b = walk_ahead(strip, plan_.outer_kernels.back());
  const std::int64_t tallest = plan_.outer_kernels.back().rows;
  const bool on_tiles = takes_bf16(plan_.family) && isa_.pairs->return_tiles != nullptr;
  for (std::int64_t left = strip.rows; left > 0; left -= outer.rows) {
    outer.rows = on_tiles ? std::min(left, tallest) : strip_rows(left, tallest);
    const std::byte* next_rows = outer.a + outer.rows * outer.a_stride;
    if (plan_.family == Family::f32_panel)
      outer.next_a = walk_over(next_rows, tallest * outer.a_stride);
    kernel_for(plan_.outer_kernels, outer.rows).run(outer);
    outer.a = next_rows;
    outer.sums += outer.rows * outer.sums_stride;
  }
  if (on_tiles) isa_.pairs->return_tiles(outer.tiles);
}

// Weights that were folded in f32 give what IEEE 754 says as it is.
void Worker::settle(const Block& group, Sums sums) const {
  float excess = plan_.route->excess;
  if (excess == 1 && problem_.quantize_a == core::QuantizeA::none) return;
  if (problem_.quantize_a == core::QuantizeA::mxfp4) excess *= excess;
  if (!isa_.quantized->f32->rescale(sums, group.rows, group.columns, 1 / excess)) {
    repair(problem_, group, sums);
  }
}

}  // namespace tilemul::cpu::quantized
