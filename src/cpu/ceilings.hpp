// Measures what the machine can do at best, for the command to compare with. No plan uses this.
#pragma once

#include <cstddef>
#include <span>

#include "cpu/kernel.hpp"
#include "cpu/team.hpp"

namespace tilemul::cpu {

// `spin` is one of the probes that multiply.
double measure_operations(double (*spin)(std::int64_t rounds), const Team& team, int threads,
                          double seconds);

double measure_read_bandwidth(const InstructionSet& isa, const Team& team, int threads,
                              std::span<const std::span<const std::byte>> buffers, double seconds);

}  // namespace tilemul::cpu
