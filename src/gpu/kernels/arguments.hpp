// What the host passes to a kernel, by value. Both compilers read this file.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/types.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::gpu {

using core::Activation;
using core::QuantizeA;
using formats::Type;
using formats::mx::Rule;

// A tensor map has five axes. The host loops over any batch axes beyond these.
inline constexpr int kBatchAxes = 3;

// Divides numbers under 2^31 by a multiply and a shift. A block needs seven quotients before its
// first load, and true divisions would delay it.
struct Divisor {
  std::uint32_t value = 1;
  std::uint32_t multiplier = 1U << 31;
  std::uint32_t shift = 31;
};

// A is described as [M, K] and B as [N, K], so that one loader serves both. Strides are in bytes.
// A line is a row, or a column if `lines_are_rows` is false: the direction that loads follow.
struct Operand {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t batch_strides[kBatchAxes] = {};  // innermost first
  Type type = Type::f32;
  // Of every line's start if lines are dense, and otherwise of every element. At most 16. It
  // chooses the width of loads and stores, and never the arithmetic.
  std::int32_t alignment = 1;
  bool lines_are_rows = true;
  bool lines_are_dense = false;
};

// A piece of work is one split of K for one tile. Its index counts, fastest first: the block in its
// cluster, the tile's row in its band, its column, the band, the part, and the batch axes.
struct Grid {
  Divisor cluster;  // splits that are added through shared memory
  Divisor band;     // rows of tiles that are walked together, so that they share B in the cache
  Divisor columns;
  Divisor bands;
  Divisor parts;  // splits that are added by a second kernel
  Divisor batch[kBatchAxes - 1];
  std::uint32_t work = 0;
  std::uint32_t longer_splits = 0;  // the first splits, which take one step more
  std::int64_t split_steps = 0;
  Divisor chiplets;
};

struct Arguments {
  Grid grid;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Operand a;
  Operand b;
  Operand y;
  Operand bias;                  // `data` is null if there is none
  std::int64_t part_stride = 0;  // of Y, which is scratch memory when there are several parts
  float alpha = 1;
  float beta = 1;
  Activation activation = Activation::none;
  std::int32_t block_steps = 1;  // steps of K that are summed before they join the total
  // There is no bias and no activation, and Y has dense rows of aligned elements.
  bool is_only_scaled = false;
};

// MXFP4 as [N, K], in any layout. A row's digits count in 16, 2 and 4 and a block's in 4 and 2,
// which is as finely as any layout shuffles, and each digit has a stride.
struct MxOperand {
  std::byte* codes = nullptr;
  std::byte* scales = nullptr;
  std::int64_t code_row_strides[2] = {};  // of 1 and 16 rows
  std::int64_t code_block_stride = 0;
  std::int64_t scale_row_strides[4] = {};    // of 1, 16, 32 and 128 rows
  std::int64_t scale_block_strides[3] = {};  // of 1, 4 and 8 blocks
  std::int64_t code_batch_strides[kBatchAxes] = {};
  std::int64_t scale_batch_strides[kBatchAxes] = {};
  bool is_in_halves = false;  // see formats::mx::Order
  bool is_wide = false;       // every block's codes start on 16 bytes, which GGUF's never do
};

struct MxArguments {
  Arguments common;  // without B
  MxOperand weights;
  QuantizeA quantize_a = QuantizeA::none;
  bool can_read_ahead = false;  // K is not 0, the weights are wide, and A has aligned rows of bf16
};

// M and N count rows and blocks, with the padding of the scales. A side without codes is floats: A
// for the source, and Y for the destination.
struct ConvertArguments {
  Arguments common;
  MxOperand from;
  MxOperand to;
  std::int64_t rows = 0;
  std::int64_t blocks = 0;
  Rule rule = Rule::even;
  std::uint8_t filler = 0;
};

// Copies an operand with dense lines to `to`, line after line, each padded to its pitch.
struct LineCopy {
  Operand from;
  std::byte* to = nullptr;
  std::int64_t line_bytes = 0;
  Divisor axes[1 + kBatchAxes];  // chunks of a line, lines, and all batch axes but the last
  std::uint32_t chunks = 0;
};

struct AlignArguments {
  LineCopy a;
  LineCopy b;
};

// The driver's description of an operand for the tensor copy engine.
struct alignas(64) TensorMap {
  std::uint64_t opaque[16];
};

struct WgmmaArguments {
  TensorMap a_map;
  TensorMap b_map;
  Arguments common;
  std::int32_t stages = 0;
  std::int32_t a_bytes = 0;  // of a stage: with few rows, less than the tile's
  std::int32_t b_bytes = 0;
  bool a_is_mapped = false;
  bool b_is_mapped = false;
};

}  // namespace tilemul::gpu
