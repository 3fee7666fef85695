// How the CPU computes a Problem with quantised weights.
//
// A is first prepared: copied, widened or rounded. So that this copy stays small, a large A goes a
// band at a time, which is some rows of one matrix or some whole matrices. A band's part of Y is
// cut into blocks, and those into groups of columns. A group runs through all of K, a span at a
// time. Two choices affect the bits: int8_dot, which packed weights never get, and what `auto`
// picks.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/integers.hpp"
#include "core/problem.hpp"
#include "cpu/machine.hpp"
#include "cpu/quantized/route.hpp"
#include "cpu/sharing.hpp"

namespace tilemul::cpu::quantized {

// One worker's scratch memory, as offsets in bytes. It starts with a group's decoded span.
struct WorkerScratch {
  std::int64_t bytes = 0;   // a panel's chunk, on its way to be folded
  std::int64_t scales = 0;  // those of a span, if they lie apart
  std::int64_t ragged = 0;  // the span of a last panel that lies in place and is not whole
  std::int64_t packed = 0;  // a span that is packed on its way
  std::int64_t sums = 0;    // of the current segment, from the second on
  std::int64_t total = 0;
  std::int64_t size = 0;
};

// Its blocks and items are those of a whole band.
struct Plan : Blocking {
  Family family = Family::f32_direct;
  const Route* route = nullptr;
  std::span<const Kernel> kernels;             // the route's, or fewer if a test forces one
  std::span<const cpu::Kernel> outer_kernels;  // if those stand for them
  Source source = Source::packed;
  bool makes_panels = false;  // whether weights in place go through read_span()
  bool requests_stop_at_l2 = false;

  // Slices are added in order to give a segment, and segments in order to give the result.
  std::int64_t segment_slices = 0;
  std::int64_t span_slices = 0;
  std::int64_t band_matrices = 1;  // one that the batch repeats is prepared once

  // A prepared band is [matrix][chunk][row], so that a chunk's rows are one stream. In bf16, a
  // whole span takes the place of the chunk.
  std::int64_t a_chunk_slices = 0;
  std::int64_t a_row_stride = 0;
  std::int64_t a_chunk_stride = 0;
  std::int64_t a_matrix_bytes = 0;

  WorkerScratch scratch;

  // Where a slice of a row lies in a prepared matrix. It must start a chunk.
  std::int64_t a_offset(std::int64_t row, std::int64_t slice) const {
    return slice / a_chunk_slices * a_chunk_stride + row * a_row_stride +
           slice % a_chunk_slices * kSlice * size_of(Type::bf16);
  }

  // The blocks of one matrix, in a band that has only this many rows.
  std::int64_t blocks_in(std::int64_t rows) const {
    return core::ceil_div(rows, block_rows) * column_blocks;
  }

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

// These two are enough for any plan for these weights and at most this many rows.
std::int64_t most_worker_scratch(const core::Problem& problem, const Machine& machine);
std::int64_t prepared_row_bytes(const core::Problem& problem, const Machine& machine);

std::string explain(const core::Problem& problem, const Machine& machine, const Plan& plan);

}  // namespace tilemul::cpu::quantized
