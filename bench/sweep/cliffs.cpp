#include "bench/sweep/cliffs.hpp"

#include <algorithm>
#include <optional>

namespace tilemul::bench {
namespace {

constexpr std::size_t kSurveyRounds = 8;
constexpr std::size_t kFewestPairRounds = 6;
constexpr std::size_t kMostPairRounds = 20;

// A ratio that may be as low as this is taken for noise.
constexpr double kNoiseRatio = 1.05;

// Other programs only ever add time, while the very best round may be one lucky moment.
double lower_quartile(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 4];
}

// Rounds run up and down in turn, so that a drift in speed favours neither end.
std::vector<double> time_points(std::size_t points, const PointTimer& time) {
  std::vector<Samples> samples(points);
  for (std::size_t round = 0; round < kSurveyRounds; ++round) {
    for (std::size_t place = 0; place < points; ++place) {
      const std::size_t point = round % 2 == 0 ? place : points - 1 - place;
      samples[point].push_back(time(point));
    }
  }
  std::vector<double> seconds(points);
  std::transform(samples.begin(), samples.end(), seconds.begin(), lower_quartile);
  return seconds;
}

std::optional<Cliff> confirm(std::size_t smaller, std::size_t larger, const PointTimer& time) {
  Samples smaller_seconds;
  Samples larger_seconds;
  Samples ratios;
  while (ratios.size() < kMostPairRounds) {
    const bool smaller_first = ratios.size() % 2 == 0;
    if (smaller_first) smaller_seconds.push_back(time(smaller));
    larger_seconds.push_back(time(larger));
    if (!smaller_first) smaller_seconds.push_back(time(smaller));
    ratios.push_back(smaller_seconds.back() / larger_seconds.back());
    if (ratios.size() == kFewestPairRounds && median(ratios) <= kNoiseRatio) return std::nullopt;
  }
  const Estimate ratio = estimate_median(ratios);
  if (ratio.value <= kCliffRatio || !ratio.interval || ratio.interval->low <= kNoiseRatio) {
    return std::nullopt;
  }
  return Cliff{smaller, larger, median(smaller_seconds), median(larger_seconds), ratio};
}

}  // namespace

Survey survey(std::size_t points, const PointTimer& time) {
  Survey result{time_points(points, time), {}};
  const std::vector<double>& seconds = result.seconds;
  for (std::size_t smaller = 0; smaller + 1 < points; ++smaller) {
    std::size_t fastest = smaller + 1;
    for (std::size_t larger = fastest; larger < points; ++larger) {
      if (seconds[larger] < seconds[fastest]) fastest = larger;
    }
    if (seconds[smaller] <= kCliffRatio * seconds[fastest]) continue;
    if (const auto cliff = confirm(smaller, fastest, time)) result.cliffs.push_back(*cliff);
  }
  return result;
}

}  // namespace tilemul::bench
