// The scales and modifiers of formats that keep them in arrays of their own.
//
// A packed panel is its codes, then its scales, then its modifiers. Those two keep their types, and
// are each [group][column].
#pragma once

#include <span>

#include "cpu/quantized/reader.hpp"

namespace tilemul::cpu::quantized {

// Kernels get a line of scales, and perhaps one of zero points, for each 2^shift values of k. That
// divides both a group and a chunk.
struct SideEntries {
  explicit SideEntries(const Weights& weights);

  std::int64_t bytes_in(std::int64_t slices) const;

  int shift;
  std::int64_t bytes;  // of each
};

// Writes a span's entries, panel after panel, and prefetches what the next span's are made from.
void widen_sides(const F32Routines& routines, const Weights& weights, const Span& span,
                 const Span& next, std::byte* to);

// Copies what belongs to the groups that start in one panel's span. Packed padding becomes zero.
void copy_sides(const Weights& from, const Weights& to, const Span& panel);

// Turns what the descriptor decoded, for part of a row that starts at `slice`, into weights.
void apply_sides(const Weights& weights, std::int64_t row, std::int64_t slice,
                 std::span<double> values);

}  // namespace tilemul::cpu::quantized
