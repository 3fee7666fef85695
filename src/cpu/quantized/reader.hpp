// Presents weights of any layout to the kernels as whole panels. Codes stay where they lie, except
// those of a ragged last panel and of formats with side arrays. Scales that lie apart are gathered.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/quantized/kernel.hpp"

namespace tilemul::cpu::quantized {

using Weights = formats::QuantizedMatrix;

// Columns of the product, which are rows of the weights, and slices of K. It starts on a panel and
// a chunk.
struct Span {
  std::int64_t column;
  std::int64_t columns;
  std::int64_t slice;
  std::int64_t slices;
};

// Of weights that are packed.
inline std::byte* packed_address(const Weights& weights, std::int64_t column, std::int64_t slice) {
  return weights.data + column * weights.row_stride +
         kPanel * weights.format->bytes_of(slice * kSlice);
}

constexpr Source source_of(const Weights& weights) {
  if (weights.layout == formats::Layout::packed || weights.format->has_side_arrays())
    return Source::packed;
  return has_scales_apart(weights.layout) ? Source::beside_scales : Source::blocks;
}

// Of blocks as GGUF stores them, with rows this far apart.
Codes in_blocks(const formats::Format& format, const std::byte* blocks, std::int64_t stride);

// Where the span starts, with nothing copied. That suits int8_dot, which reads any columns, and
// their scales, where they lie.
Codes point_at_span(const Weights& weights, const Span& span);

// Unless the weights are packed, the span has whole panels or less than one. `scales` needs room
// for the span's, rounded up to a chunk, and `ragged` for one panel.
Codes read_span(const Weights& weights, const Span& span, std::byte* scales, std::byte* ragged);

// The same for a format with side arrays, where `scales` needs room for the span's entries. Weights
// in place are packed to `packed`. `next` is the span that will follow.
Codes read_span(const Routines& routines, const Weights& weights, const Span& span,
                const Span& next, std::byte* scales, std::byte* ragged, std::byte* packed);

}  // namespace tilemul::cpu::quantized
