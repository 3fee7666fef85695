// Computes one block of Y on one thread. All routes share these loops:
//
//     for each chunk of K
//       for each band of rows        stage A, unless it is used in place
//         for each group of columns  in the first band, stage B and aim the prefetcher
//           for each strip of rows   one kernel call
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/integers.hpp"
#include "core/problem.hpp"
#include "cpu/plan.hpp"

namespace tilemul::cpu {

struct Block {
  core::Offsets offsets;  // of its matrix in the batch
  std::int64_t row;
  std::int64_t column;
  std::int64_t rows;
  std::int64_t columns;
};

// The height of the next strip. Strips are as equal as can be: 8 rows go as 4 + 4, since the 2 of
// 6 + 2 would leave the multiply units waiting.
inline std::int64_t strip_rows(std::int64_t rows_left, std::int64_t tallest) {
  if (rows_left <= tallest) return rows_left;
  if (rows_left > tallest * tallest) return tallest;
  return core::ceil_div(rows_left, core::ceil_div(rows_left, tallest));
}

// Rows vary fastest, so neighbouring blocks share their weights.
Block block_at(const core::Problem& problem, const Plan& plan, std::int64_t index);

// Stages rows of the matrix that lies `offset` bytes into A, as f32 or as bf16, which may round
// them. Zeros pad them to whole panels.
void copy_rows_of_a(const core::Problem& problem, const InstructionSet& isa, Type type,
                    std::int64_t offset, std::int64_t row, std::int64_t rows, std::int64_t k,
                    std::int64_t depth, std::byte* to, std::int64_t stride);

// Applies the epilogue to a block's sums, and writes Y.
void finish_rows(const core::Problem& problem, const InstructionSet& isa, const Block& block,
                 Sums sums);

class BlockWorker {
 public:
  BlockWorker(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
              std::byte* scratch);
  BlockWorker(const BlockWorker&) = delete;
  BlockWorker& operator=(const BlockWorker&) = delete;
  ~BlockWorker() {
    if (plan_.on_tiles) isa_.pairs->return_tiles(strip_.tiles);
  }

  // Computes the block over all of K, and writes it to Y.
  void compute(const Block& block);

  // Leaves the sums of one segment in `partial`.
  void compute_segment(const Block& block, std::int64_t segment, float* partial);

 private:
  // What becomes of a strip's sums when their segment ends.
  enum class Ending { keep, add_to_total, finish, finish_with_total };

  struct Chunk {
    std::int64_t k;
    std::int64_t depth;
    Ending ending;
  };
  struct Range {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t size() const { return end - begin; }
  };

  std::int64_t next_strip(std::int64_t rows_left) const;
  void run_segment(std::int64_t segment, float* sums, Ending ending);
  void run_chunk(const Chunk& chunk);
  void run_group(const Chunk& chunk, Range band, Range group);
  void run_strip(const Chunk& chunk, const Kernel& kernel, const Weights& weights, std::int64_t row,
                 Range columns);
  void end_segment(Ending ending, std::int64_t row, std::int64_t rows, Range columns);

  void stage_a(const Chunk& chunk, Range band);
  std::int64_t first_staged_column(const Chunk& chunk, Range group) const;
  std::int64_t readable_depth(const Chunk& chunk, std::int64_t column) const;
  Panels staged_panels(const Chunk& chunk) const;
  void stage_b(const Chunk& chunk, Range group);
  void widen_packed(const Weights& source, std::int64_t depth, std::int64_t columns,
                    const Panels& to) const;
  Weights source_weights(std::int64_t k, std::int64_t column) const;
  void aim_at_next_weights(const Chunk& chunk, Range group);
  void aim_at_next_band(const Chunk& chunk, Range band);

  const core::Problem& problem_;
  const Plan& plan_;
  const InstructionSet& isa_;
  std::byte* const staged_a_;
  std::byte* const staged_b_;
  float* const own_sums_;
  float* const total_;
  std::byte* const bias_;  // null unless the kernels add it

  Block block_;
  float* sums_ = nullptr;
  const std::byte* band_a_ = nullptr;
  std::int64_t depth_end_ = 0;  // where this item's share of K ends

  // What `staged_b_` holds. With a shallow K, the next block of rows needs the same.
  const std::byte* staged_source_ = nullptr;
  std::int64_t staged_depth_ = 0;
  std::int64_t staged_columns_ = 0;
  Strip strip_;
};

}  // namespace tilemul::cpu
