// Packed weights on the CPU: panels of kPanel columns in the weights' own type, each contiguous
// along all of K, with bf16 in pairs. One layout serves every number of rows and every instruction
// set. Weights so narrow that a panel would be mostly padding are kept as plain columns.
#pragma once

#include "core/conversion.hpp"
#include "cpu/kernel.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu {

// The values of k that a panel holds.
constexpr std::int64_t panel_depth(Type weights, std::int64_t depth) {
  return weights == Type::bf16 ? depth + depth % 2 : depth;
}

// The values of k from one panel's start to the next one's.
//
// Many rows read one chunk of a block's panels again and again, from L2. Where K is a large power
// of two, panels that touch would lie a whole way of that cache apart, and on huge pages all those
// chunks would fall into the same few sets. A gap after each panel staggers them: with
// 3 KB, no set meets more than 11 chunks of 32 KB.
constexpr std::int64_t panel_pitch(Type weights, std::int64_t depth) {
  const std::int64_t k_bytes = kPanel * formats::size_of(weights);
  // A way of L2 has 64 or 128 KB. Chunks of 16-bit weights are smaller, and so bear half a way
  // apart.
  const std::int64_t period = (weights == Type::f32 ? 64 << 10 : 128 << 10) / k_bytes;
  const std::int64_t gap = (3 << 10) / k_bytes;
  const std::int64_t held = panel_depth(weights, depth);
  const std::int64_t multiple = (held + gap - 1) / period * period;
  return multiple > 0 && held < multiple + gap ? multiple + gap : held;
}

core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth, std::int64_t columns);

// In bytes, from the start of a packed matrix. `column` starts a panel, and `k` a step of it.
constexpr std::int64_t packed_offset(Type weights, std::int64_t depth, std::int64_t k,
                                     std::int64_t column) {
  return (column * panel_pitch(weights, depth) + k * kPanel) * formats::size_of(weights);
}

// In bytes, from one step of a packed panel to the next.
constexpr std::int64_t packed_step(Type weights) {
  return kPanel * (weights == Type::f16 ? 2 : 4);
}

// Packs or unpacks.
void copy_floats(const core::Conversion& job, const InstructionSet& isa, const Team& team,
                 int threads, std::byte* queue_memory);

}  // namespace tilemul::cpu
