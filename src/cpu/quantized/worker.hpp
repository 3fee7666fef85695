// Computes one block of Y from quantised weights, on one thread:
//
//     for each group of columns
//       for each span of K       find the weights, and decode them unless the kernels do
//         for each strip of rows   one kernel call
//       mend what is not finite, and apply the epilogue
//
// Each group's weights are prefetched during the one before, unless its kernels read them as a few
// plain streams.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/block.hpp"
#include "cpu/quantized/plan.hpp"
#include "cpu/quantized/reader.hpp"

namespace tilemul::cpu::quantized {

// Of one matrix, in a band of this many rows. Columns vary fastest, so that a thread reads the
// weights as one stream.
Block block_at(const core::Problem& problem, const Plan& plan, std::int64_t band_rows,
               std::int64_t index);

class Worker {
 public:
  Worker(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
         std::byte* scratch)
      : problem_(problem), plan_(plan), isa_(isa), scratch_(scratch) {}

  // `prepared` is the block's matrix of A.
  void compute(const Block& block, const std::byte* prepared) const;

 private:
  void compute_group(const Block& group, const std::byte* prepared) const;
  void find_weights(const Weights& weights, const Span& span, Strip& strip) const;
  void aim_prefetches(const Weights& weights, const Span& span, Strip& strip) const;
  void decode(Strip& strip) const;
  void run_strips(Strip& strip) const;
  void run_outer_kernels(const Strip& strip) const;
  void settle(const Block& group, Sums sums) const;

  const core::Problem& problem_;
  const Plan& plan_;
  const InstructionSet& isa_;
  std::byte* scratch_;
};

}  // namespace tilemul::cpu::quantized
