// How the CPU computes a Problem. A Plan is a pure function of the Problem, the Machine and the
// thread count.
//
// Y is cut into blocks, which threads take whole. K is cut into segments, and those into chunks.
// A kernel sums a chunk, chunks are added in order to give a segment, and segments are added in
// order to give the result. The route, chunks and segments fix the bits, so they never depend on
// the threads, and with packed weights the last two do not depend on M either.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/problem.hpp"
#include "cpu/machine.hpp"
#include "cpu/sharing.hpp"

namespace tilemul::cpu {

enum class Route {
  staged,    // each chunk of a block's weights is copied to panels in L2, for many rows
  streamed,  // few rows, on weights stored [K, N], read in place by outer kernels
  swept,     // the same by sweep kernels, where the weights' rows are long
  dot,       // few rows, on weights stored [N, K], read in place
  packed,    // packed weights, read in place
};

// One worker's scratch memory, as offsets in bytes.
struct WorkerScratch {
  std::int64_t a = 0;             // staged rows of A
  std::int64_t b = 0;             // staged panels of B: all of them, or the ragged last one
  std::int64_t running_sums = 0;  // of a sweep kernel
  std::int64_t sums = 0;          // of the current segment
  std::int64_t total = 0;         // of the segments before
  std::int64_t bias = 0;          // the block's row of it, if kernels add it
  std::int64_t size = 0;
};

// A block has one group of columns, or else one band of rows.
struct Plan : Blocking {
  Route route = Route::staged;
  bool in_pairs = false;   // bf16 is multiplied as it is; otherwise all is widened to f32
  bool on_tiles = false;   // in pairs, by tile registers
  bool streams_a = false;  // on tiles, which read a tall A once and in place
  std::span<const Kernel> kernels;
  std::span<const Kernel> staged_kernels;  // for staged panels
  std::int64_t tallest_strip = 0;

  std::int64_t chunk = 0;
  std::int64_t segment = 0;  // a multiple of the chunk
  std::int64_t segments = 1;
  std::int64_t last_chunk = 0;  // if not 0, the end of K is cut off as a chunk of this depth

  bool stage_a = true;
  bool aligned_a_stays = false;  // in place after all, if it starts on a cache line
  bool prefetch = false;         // the weights, or A if it streams
  bool in_streams = false;       // a group's panels are prefetched side by side
  bool kernels_write_y = false;  // from registers, with no pass of the epilogue

  // An item, which a worker takes from the queue, is one of: a block; one segment of a block, if
  // K is split; or several matrices of the batch, if each is a single small block.
  bool split_k = false;
  std::int64_t matrices_per_item = 1;

  std::int64_t a_stride = 0;     // bytes between staged rows of A
  std::int64_t sums_stride = 0;  // floats between rows of sums
  bool keeps_all_sums = false;   // and not just those of the current strip
  WorkerScratch scratch;
  std::int64_t partial_bytes = 0;  // of one item's result, if K is split

  // Of an element of staged A or B.
  std::int64_t staged_size() const { return in_pairs ? 2 : 4; }

  // The work queue, then the workers' scratch, then the partial results.
  std::int64_t scratch_bytes() const;
};

// The one of a family's kernels that takes a strip of this height.
template <class AnyKernel>
const AnyKernel& kernel_for(std::span<const AnyKernel> kernels, std::int64_t rows) {
  return rows < std::ssize(kernels) ? kernels[rows - 1] : kernels.back();
}

Plan make_plan(const core::Problem& problem, const Machine& machine, int threads);

// Enough for a worker of any plan for at most this many rows, if they have a row map.
std::int64_t most_worker_scratch(const core::Problem& problem, const Machine& machine);

std::string explain(const core::Problem& problem, const Machine& machine, const Plan& plan);

}  // namespace tilemul::cpu
