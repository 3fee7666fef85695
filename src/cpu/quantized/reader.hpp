// Presents weights of any layout to the kernels as packed panels.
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
inline Packed packed_span(const Weights& weights, const Span& span) {
  return {packed_address(weights, span.column, span.slice), kPanel * weights.row_stride};
}

// Of the others, from this column and slice on.
InPlace in_place(const Weights& weights, std::int64_t column, std::int64_t slice);

// Of blocks as GGUF stores them, with rows this far apart.
InPlace in_blocks(const formats::Format& format, const std::byte* blocks, std::int64_t stride);

// Packs a span into `to`, which has room for whole chunks. The codes keep the order of their
// layout. If the last panel is not whole, `ragged` needs room for one.
Packed pack_span(const Weights& weights, const Span& span, const F32Decoding& decoding,
                 std::byte* to, std::byte* ragged);

}  // namespace tilemul::cpu::quantized
