// The figures that follow from the times of a race, apart from how they are shown.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "bench/race/race.hpp"
#include "bench/race/statistics.hpp"

namespace tilemul::bench {

// The peer's time over tilemul's, in each round: above 1, tilemul is faster. Both must be ok.
Samples speedups(const Outcome& own, const Outcome& peer);

// The ceiling that binds a case.
struct Roofline {
  Metric::Unit unit = Metric::Unit::flops;
  double rate = 0;     // per second
  double seconds = 0;  // the least that a call can take at that rate
};
Roofline roofline_of(const CaseResult& result);

// tilemul against one opponent, over the scored cases that both finished.
struct Standing {
  std::string opponent;
  std::size_t cases = 0;
  std::size_t wins = 0;
  Estimate speedup;  // the geometric mean
};

inline constexpr const char* kBestPeer = "the best peer of each case";

// These two leave out the cases that are not scored.

// One for each peer that finished a case, and then one for kBestPeer.
std::vector<Standing> standings(std::span<const CaseResult> results);

// The geometric mean of tilemul's share of the read bandwidth, over the cases that have cold
// weights and are rated in bytes.
struct BandwidthShare {
  std::size_t cases = 0;
  Estimate share;
};
BandwidthShare bandwidth_share(std::span<const CaseResult> results);

}  // namespace tilemul::bench
