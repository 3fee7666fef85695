// How long a plan should take, in cycles of an SM. Only the order of the estimates matters. They
// are integers, so the caller's floating-point mode cannot change a plan.
#pragma once

#include "gpu/kernels/arguments.hpp"
#include "gpu/plan.hpp"

namespace tilemul::gpu {

class Estimate {
 public:
  Estimate(const core::Problem& problem, const Device& device, const Operand& a, const Operand& b);

  std::int64_t cycles(const Plan& plan) const;

 private:
  std::int64_t step_cycles(const Plan& plan) const;

  const core::Problem& problem_;
  const Device& device_;
  // The widest copies that the strides allow.
  int a_width_;
  int b_width_;
};

}  // namespace tilemul::gpu
