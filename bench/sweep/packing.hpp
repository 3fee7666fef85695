// Packed weights against the same ones unpacked, at the sizes of real layers. Packing must never
// slow a product, but small products cannot show it: caches collide and memory binds only when the
// weights are large.
#pragma once

#include <optional>
#include <vector>

#include <tilemul/tilemul.hpp>

#include "bench/sweep/cliffs.hpp"
#include "bench/sweep/series.hpp"

namespace tilemul::bench {

// A layer once for each way of storing it unpacked. Throws InputError for an unknown name.
std::vector<Case> packing_layers(const SweepFilter& filter);

struct PackingGain {
  Estimate speed;  // packed over unpacked, round by round
  bool is_loss = false;
};

// Point 0 of the timer is packed, and point 1 unpacked.
PackingGain compare_packing(const PointTimer& time);

// The weights come from memory, as they do in a model.
PackingGain measure_packing(const Context& context, const Case& layer);

}  // namespace tilemul::bench
