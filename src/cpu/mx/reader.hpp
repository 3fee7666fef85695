// Presents weights of any layout to the kernels as whole panels. Codes stay where they lie, except
// those of a ragged last panel. Scales that lie apart are gathered.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/mx/tile.hpp"

namespace tilemul::cpu::mx {

// Columns of the product, which are rows of the weights, and blocks of K. It starts on a panel and
// a chunk. Unless the weights are packed, it has whole panels or less than one.
struct Span {
  std::int64_t column;
  std::int64_t columns;
  std::int64_t block;
  std::int64_t blocks;
};

// `scales` needs room for the span's, rounded up to a chunk, and `ragged` for one panel's codes.
Codes read_span(const Weights& weights, const Span& span, std::byte* scales, std::byte* ragged);

// For the `dot` family, which reads any columns, and their scales, where they lie.
Codes point_at_span(const Weights& weights, const Span& span);

void prefetch_scales(const Weights& weights, const Span& span);

}  // namespace tilemul::cpu::mx
