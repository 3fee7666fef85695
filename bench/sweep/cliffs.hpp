// Finding the points of a series that take longer than a later, larger one. A machine's speed may
// halve between two timings, so a pass over the series only names suspects, and each pair is then
// timed again side by side. Time comes from the caller, so that tests can supply their own.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "bench/race/statistics.hpp"

namespace tilemul::bench {

inline constexpr double kCliffRatio = 1.1;

// Gives one turn to a point of the series, and returns its seconds per call.
using PointTimer = std::function<double(std::size_t point)>;

struct Cliff {
  std::size_t smaller = 0;
  std::size_t larger = 0;
  double smaller_seconds = 0;
  double larger_seconds = 0;
  Estimate ratio;  // of the smaller's time to the larger's, round by round
};

struct Survey {
  std::vector<double> seconds;  // of each point
  std::vector<Cliff> cliffs;    // at most one for each smaller point, against the fastest larger
};

Survey survey(std::size_t points, const PointTimer& time);

}  // namespace tilemul::bench
