// How the CPU computes a Problem with MXFP4 weights.
//
// A is first prepared: copied, widened or quantised, in the order of the weights' nibbles. So that
// this copy stays small, a large A goes a band at a time, which is some rows of one matrix or some
// whole matrices. A band's part of Y is cut into blocks, which threads take whole, and those into
// groups of columns. A group runs through all of K, a span at a time. Only the choice of the `dot`
// family, which packed weights never get, affects the bits.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/integers.hpp"
#include "core/problem.hpp"
#include "cpu/machine.hpp"
#include "cpu/mx/kernel.hpp"

namespace tilemul::cpu::mx {

// One worker's scratch memory, as offsets in bytes.
struct WorkerScratch {
  std::int64_t expanded = 0;  // a group's chunk of weights
  std::int64_t scales = 0;    // those of a span, unless the weights are packed
  std::int64_t ragged = 0;    // and then the span of a last panel that is not whole
  std::int64_t sums = 0;      // of the current segment, from the second on
  std::int64_t total = 0;
  std::int64_t size = 0;
};

struct Plan {
  Family family = Family::floats;
  Source source = Source::packed;
  std::span<const Kernel> kernels;
  std::span<const cpu::Kernel> outer_kernels;  // what the `paired` kernel stands for

  // Blocks are added in order to give a segment, and segments in order to give the result.
  std::int64_t segment_blocks = 0;
  std::int64_t span_blocks = 0;
  std::int64_t group_columns = 0;
  std::int64_t band_rows = 0;
  std::int64_t band_matrices = 1;  // one that the batch repeats is prepared once
  std::int64_t block_rows = 0;
  std::int64_t block_columns = 0;
  std::int64_t row_blocks = 1;  // of a whole band
  std::int64_t column_blocks = 1;
  std::int64_t items = 1;  // the blocks of a whole band
  int workers = 1;

  // A prepared band is [matrix][chunk][row], so that a chunk's rows are one stream. For pairs, a
  // whole span takes the place of the chunk.
  std::int64_t a_chunk_blocks = 0;
  std::int64_t a_row_stride = 0;
  std::int64_t a_chunk_stride = 0;
  std::int64_t a_matrix_bytes = 0;

  WorkerScratch scratch;

  // Where a block of a row lies in a prepared matrix. It must start a chunk.
  std::int64_t a_offset(std::int64_t row, std::int64_t block) const {
    return block / a_chunk_blocks * a_chunk_stride + row * a_row_stride +
           block % a_chunk_blocks * kBlock * size_of(Type::bf16);
  }

  // The blocks of one matrix, in a band that has only this many rows.
  std::int64_t blocks_in(std::int64_t rows) const {
    return core::ceil_div(rows, block_rows) * column_blocks;
  }

  // Whether weights in place go through read_span().
  bool makes_panels() const { return source != Source::packed && family != Family::dot; }

  // The work queue, then prepared A, then the workers' scratch.
  std::int64_t scratch_bytes() const;
};

bool uses_tiles(const core::Problem& problem, const Machine& machine);

// How many rows of A, of all matrices together, may be prepared at once.
std::int64_t band_capacity(const core::Problem& problem, const Machine& machine, int threads);

Plan make_plan(const core::Problem& problem, const Machine& machine, int threads,
               std::int64_t capacity);

inline Plan make_plan(const core::Problem& problem, const Machine& machine, int threads) {
  return make_plan(problem, machine, threads, band_capacity(problem, machine, threads));
}

// Enough for a worker of any plan for these weights and at most this many rows.
std::int64_t most_worker_scratch(const core::Problem& problem, const Machine& machine);

// What preparing takes for each row of A.
std::int64_t prepared_row_bytes(const core::Problem& problem, const Machine& machine);

std::string explain(const core::Problem& problem, const Machine& machine, const Plan& plan);

}  // namespace tilemul::cpu::mx
