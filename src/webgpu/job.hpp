// One kernel's work over a box of M, N, K and batch axes, and how it becomes dispatches that a
// device accepts. A box is halved until its bindings and its grid fit. K is cut only between parts,
// so no cut changes a sum.
#pragma once

#include <vector>

#include "webgpu/kernel.hpp"
#include "webgpu/limits.hpp"
#include "webgpu/operand.hpp"

namespace tilemul::webgpu {

struct Job {
  const Kernel* kernel;
  std::array<Operand, kRoles> operands{};
  std::int64_t part_depth = INT32_MAX;
  float alpha = 1;
  float beta = 1;
  core::Activation activation = core::Activation::none;
  formats::mx::Rule rule = formats::mx::Rule::even;
  std::uint8_t filler = 0;
};

// The two halves of a box. The first is whole tiles, if it can be.
std::array<Box, 2> halve(const Box& box, int axis, std::int64_t tile);

// Refuses an operand that leaves its buffer, or that no cut makes fit.
void add_dispatches(const Job& job, const Box& box, const Limits& limits,
                    std::vector<Dispatch>& dispatches);

}  // namespace tilemul::webgpu
