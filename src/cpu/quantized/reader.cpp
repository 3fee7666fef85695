#include "cpu/quantized/reader.hpp"

#include <algorithm>
#include <cstring>

#include "core/integers.hpp"
#include "cpu/quantized/mxfp4_layouts.hpp"
#include "cpu/quantized/side_arrays.hpp"

namespace tilemul::cpu::quantized {
namespace {

// Each column's blocks are contiguous, since AITER's panels are always whole.
void copy_ragged_panel(const Weights& weights, const Span& span, std::byte* to, Codes& codes) {
  const std::int64_t lead = has_scales_apart(weights.layout) ? 0 : weights.format->first_word();
  const std::int64_t bytes = span.slices * kSlice / weights.format->block * codes.block_stride;
  for (std::int64_t c = 0; c < span.columns; ++c) {
    std::memcpy(to + c * bytes, codes.data - lead + c * codes.column_stride, bytes);
  }
  std::memset(to + span.columns * bytes, 0, (kPanel - span.columns) * bytes);
  codes.data = to + lead;
  codes.column_stride = bytes;
}

}  // namespace

Codes in_blocks(const formats::Format& format, const std::byte* blocks, std::int64_t stride) {
  return {.data = blocks + format.first_word(),
          .panel_stride = kPanel * stride,
          .column_stride = stride,
          .block_stride = format.block_bytes};
}

Codes point_at_span(const Weights& weights, const Span& span) {
  if (weights.layout == formats::Layout::packed)
    return {packed_address(weights, span.column, span.slice), kPanel * weights.row_stride};
  if (source_of(weights) == Source::beside_scales)
    return beside_scales({weights}, span.column, span.slice);
  const std::byte* row = weights.data + span.column * weights.row_stride;
  return in_blocks(*weights.format, row + weights.format->bytes_of(span.slice * kSlice),
                   weights.row_stride);
}

Codes read_span(const Weights& weights, const Span& span, std::byte* scales, std::byte* ragged) {
  Codes codes = point_at_span(weights, span);
  if (weights.layout == formats::Layout::packed) return codes;
  if (span.columns < kPanel) copy_ragged_panel(weights, span, ragged, codes);
  if (!has_scales_apart(weights.layout)) return codes;

  codes.scales = scales;
  codes.scale_stride = core::round_up(span.slices, kChunkSlices) * kPanel;
  for (std::int64_t c = 0; c < span.columns; c += kPanel, scales += codes.scale_stride) {
    gather_side_scales(
        {weights}, {span.column + c, std::min(kPanel, span.columns - c), span.slice, span.slices},
        scales);
  }
  return codes;
}

Codes read_span(const Routines& routines, const Weights& weights, const Span& span,
                const Span& next, std::byte* scales, std::byte* ragged, std::byte* packed) {
  const std::int64_t panels = core::ceil_div(span.columns, kPanel);
  Codes codes = point_at_span(weights, span);
  if (weights.layout != formats::Layout::packed) {
    if (span.columns < kPanel) copy_ragged_panel(weights, span, ragged, codes);
    const std::int64_t stride = kPanel * weights.format->bytes_of(span.slices * kSlice);
    for (std::int64_t panel = 0; panel < panels; ++panel, codes.data += codes.panel_stride) {
      routines.formats[weights.format->index].f32.interleave(codes, span.slices,
                                                             packed + panel * stride);
    }
    codes = {packed, stride};
  }
  const SideEntries entries(weights);
  codes.scales = scales;
  codes.scale_stride = entries.bytes_in(span.slices);
  codes.shift = entries.shift;
  widen_sides(*routines.f32, weights, span, next, scales);
  return codes;
}

}  // namespace tilemul::cpu::quantized
