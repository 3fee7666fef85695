// Quantised weights that are quick to make: random bytes, but for each block's f16 factors. Those
// are chosen so that the weights have a mean of zero and a given deviation.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

class RandomBlocks {
 public:
  RandomBlocks(const WeightFormat& format, const Normal& fill);

  // A block depends on nothing but its index.
  void make(std::int64_t index, std::byte* block) const;

 private:
  void make_codes(std::uint64_t state, std::byte* block) const;
  void set_factors(double of_scales, double of_offsets, std::byte* block) const;

  const WeightFormat& format_;
  std::uint64_t state_;
  double scale_factor_ = 1;
  double offset_factor_ = 0;
};

}  // namespace tilemul::bench
