#include "bench/race/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "bench/operands/fill.hpp"

namespace tilemul::bench {
namespace {

constexpr double kTail = 0.025;
constexpr std::size_t kResamples = 2000;

// The largest r for which fewer than r of `count` samples lie below the true median with a
// probability of at most kTail. 0 if even the extremes are not that sure to enclose it.
std::size_t confidence_rank(std::size_t count) {
  double log_exactly = -static_cast<double>(count) * std::numbers::ln2;
  double at_most = std::exp(log_exactly);
  std::size_t rank = 0;
  while (at_most <= kTail) {
    ++rank;
    log_exactly += std::log(static_cast<double>(count - rank + 1) / static_cast<double>(rank));
    at_most += std::exp(log_exactly);
  }
  return rank;
}

template <class Draw>
double geometric_mean_of_medians(const std::vector<Samples>& groups, Draw draw) {
  double log_sum = 0;
  for (const Samples& group : groups) log_sum += std::log(median(draw(group)));
  return std::exp(log_sum / static_cast<double>(groups.size()));
}

}  // namespace

double median(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

Estimate estimate_median(Samples samples) {
  std::sort(samples.begin(), samples.end());
  Estimate estimate{median(samples), std::nullopt};
  if (const std::size_t rank = confidence_rank(samples.size()); rank > 0) {
    estimate.interval = {samples[rank - 1], samples[samples.size() - rank]};
  }
  return estimate;
}

Estimate estimate_geometric_mean(const std::vector<Samples>& groups) {
  if (groups.size() == 1) return estimate_median(groups.front());
  Estimate estimate{geometric_mean_of_medians(groups, [](const Samples& all) { return all; }),
                    std::nullopt};
  const auto too_few = [](const Samples& group) { return confidence_rank(group.size()) == 0; };
  if (std::any_of(groups.begin(), groups.end(), too_few)) return estimate;

  std::uint64_t draws = 0;
  const auto resample = [&](const Samples& group) {
    Samples drawn(group.size());
    for (double& sample : drawn) sample = group[random_bits(0, draws++) % group.size()];
    return drawn;
  };
  Samples means(kResamples);
  for (double& mean : means) mean = geometric_mean_of_medians(groups, resample);
  std::sort(means.begin(), means.end());
  const auto tail = static_cast<std::size_t>(kTail * kResamples);
  estimate.interval = {means[tail], means[kResamples - 1 - tail]};
  return estimate;
}

}  // namespace tilemul::bench
