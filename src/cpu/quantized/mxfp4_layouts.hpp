// The layouts of MXFP4 whose scales lie in an array of their own.
#pragma once

#include "cpu/quantized/reader.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::cpu::quantized {

Codes beside_scales(const formats::mx::Matrix& weights, std::int64_t column, std::int64_t slice);

// Writes the scales of at most a panel as [block][column], and may fill up their last chunk.
void gather_side_scales(const formats::mx::Matrix& weights, const Span& panel, std::byte* to);

void prefetch_side_scales(const formats::mx::Matrix& weights, const Span& span);

// These move at most a chunk between the layout and blocks as GGUF stores them, whose rows lie
// `stride` apart. Writing fills in the padding beside the span, and below it if it ends row `n`.
void read_side_layout(const formats::mx::Matrix& from, const Span& span, std::byte* blocks,
                      std::int64_t stride);
void write_side_layout(const formats::mx::Matrix& to, const Span& span, std::int64_t n,
                       const std::byte* blocks, std::int64_t stride);

}  // namespace tilemul::cpu::quantized
