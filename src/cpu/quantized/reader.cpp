#include "cpu/quantized/reader.hpp"

#include <algorithm>
#include <cstring>

#include "core/integers.hpp"
#include "cpu/quantized/side_scales.hpp"

namespace tilemul::cpu::quantized {
namespace {

// Each column's blocks are contiguous, since AITER's panels are always whole.
InPlace padded_copy(const formats::Format& format, InPlace from, std::int64_t columns,
                    std::int64_t blocks, std::byte* to) {
  const std::int64_t lead = from.loose_lies_apart ? 0 : format.first_word();
  const std::int64_t bytes = blocks * from.block_stride;
  for (std::int64_t c = 0; c < columns; ++c) {
    std::memcpy(to + c * bytes, from.words - lead + c * from.stride, bytes);
  }
  std::memset(to + columns * bytes, 0, (kPanel - columns) * bytes);
  from.words = to + lead;
  from.stride = bytes;
  return from;
}

}  // namespace

InPlace in_blocks(const formats::Format& format, const std::byte* blocks, std::int64_t stride) {
  return {
      .words = blocks + format.first_word(), .stride = stride, .block_stride = format.block_bytes};
}

InPlace in_place(const Weights& weights, std::int64_t column, std::int64_t slice) {
  if (has_scales_apart(weights.layout)) return beside_scales({weights}, column, slice);
  const std::byte* row = weights.data + column * weights.row_stride;
  return in_blocks(*weights.format, row + weights.format->bytes_of(slice * kSlice),
                   weights.row_stride);
}

Packed pack_span(const Weights& weights, const Span& span, const F32Decoding& decoding,
                 std::byte* to, std::byte* ragged) {
  const formats::Format& format = *weights.format;
  const std::int64_t blocks = span.slices * kSlice / format.block;
  const Packed packed{to, kPanel * format.bytes_of(core::round_up(span.slices * kSlice, kChunk))};
  for (std::int64_t first = 0; first < span.columns; first += kPanel, to += packed.panel_stride) {
    const Span panel{span.column + first, std::min(kPanel, span.columns - first), span.slice,
                     span.slices};
    InPlace from = in_place(weights, panel.column, span.slice);
    if (panel.columns < kPanel) from = padded_copy(format, from, panel.columns, blocks, ragged);
    decoding.interleave(from, blocks, to);
    if (from.loose_lies_apart) pack_side_scales({weights}, panel, to);
  }
  return packed;
}

}  // namespace tilemul::cpu::quantized
