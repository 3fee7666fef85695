// Estimates that assume nothing about the distribution of times, which has a long tail.
#pragma once

#include <optional>
#include <vector>

namespace tilemul::bench {

using Samples = std::vector<double>;

struct Interval {
  double low = 0;
  double high = 0;
};

struct Estimate {
  double value = 0;
  std::optional<Interval> interval;  // at 95% confidence; none from under six samples
};

double median(Samples samples);

// The interval is that of the sign test: a pair of order statistics.
Estimate estimate_median(Samples samples);

// The geometric mean of the groups' medians. The interval comes from resampling within each
// group: it covers the noise in these groups, and not the choice of groups.
Estimate estimate_geometric_mean(const std::vector<Samples>& groups);

}  // namespace tilemul::bench
