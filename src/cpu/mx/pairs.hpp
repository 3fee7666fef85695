// The contract for MXFP4 weights and a bf16 A, on a CPU that multiplies pairs of bf16.
//
// A weight times its scale and `excess_of` is an exact and normal bf16 for scales from 0 to
// kLargestPairedScale. That leaves a plain product of pairs, which the set's outer kernels compute
// from panels in cache. A block with a larger scale gets a NaN instead, for repair.hpp to mend,
// unless it is all zeros. The excess also lifts what the instructions would flush, so only a
// subnormal A is lost.
//
// Every kernel sums a span from zero, pair by pair, and adds it to the running sum.
#pragma once

#include "cpu/mx/kernel.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::cpu::mx {

inline constexpr int kLargestPairedScale = 226;  // 6 * 2^(226 - 127) * 2^26 is just under 2^128

// A block is 16 steps. Step 4 * j + i pairs nibbles i and i + 4 of word j, since one shift brings
// those to the bottom of the word's halves. A is prepared in that order.
inline constexpr int kPairSteps = kBlock / 2;
inline constexpr std::int64_t kPairedBlockBytes = kPairSteps * kLine;

// Pairs go twice as fast as floats, so a chunk is too short to repay loading and storing the sums.
inline constexpr std::int64_t kPairSpanBlocks = 2 * kChunkBlocks;

struct PairRoutines {
  // The `pairs` family, and then the one `paired` kernel. That only stands for the set's outer
  // kernels, and has nothing to run. With tile registers there is just one `pairs` kernel too,
  // which takes Strip::rows up to its own, and returns the registers as it found them.
  std::span<const Kernel> kernels;

  // These take at most a span. Each panel follows the last block of the one before.
  std::array<Routines::Expand, kSourceCount> expand;

  // Puts blocks of bf16 in the order of the steps, for codes that are in this order.
  void (*arrange)(std::byte* values, std::int64_t blocks, formats::mx::Order order);
};

}  // namespace tilemul::cpu::mx
