#include "bench/compare/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "bench/race/roster.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kFewestForAMean = 3;
constexpr std::size_t kFewestForScatter = 8;
constexpr double kDeviations = 3;
constexpr double kDeviationsPerMad = 1.4826;  // in a normal distribution

double half_width(const std::optional<Interval>& interval) {
  return interval && interval->low > 0 && interval->high > interval->low
             ? std::log(interval->high / interval->low) / 2
             : 0;
}

// A run's figures as logarithms.
struct Level {
  double typical;
  std::optional<double> best;
  double noise;
};

Level level_of(const Timing& timing) {
  Level level{std::log(timing.typical), std::nullopt, half_width(timing.interval)};
  if (timing.best && *timing.best > 0) level.best = std::log(*timing.best);
  return level;
}

// The smaller of two changes in one direction, or 0 if they disagree.
double agreed(double x, double y) {
  return x * y <= 0 ? 0 : std::copysign(std::min(std::abs(x), std::abs(y)), x);
}

double mean_of(const Samples& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation_of(Samples values) {
  const double mean = mean_of(values);
  for (double& value : values) value = (value - mean) * (value - mean);
  return std::sqrt(mean_of(values));
}

// The machine's speed in each round, by its probes in the mix that binds the case. Nothing if they
// are noisier than the case, unless they also account for most of the case's own noise.
std::optional<Samples> trusted_speeds(const Pace& pace, double computing) {
  Samples speeds;
  Samples times;
  Samples work;
  for (std::size_t round = 0; round < pace.times.size(); ++round) {
    speeds.push_back(
        std::lerp(std::log(pace.bandwidth[round]), std::log(pace.flops[round]), computing));
    times.push_back(std::log(pace.times[round]));
    work.push_back(times.back() + speeds.back());
  }
  const double noise = deviation_of(times);
  if (deviation_of(speeds) > noise && deviation_of(work) > noise / 2) return std::nullopt;
  for (double& speed : speeds) speed = std::exp(speed);
  return speeds;
}

// Each round is scaled by its own speed. The best round had the machine to itself if any did, and
// so is scaled by the best speed.
Level corrected(Level level, const Pace& pace, const Samples& speeds) {
  Samples work = pace.times;
  for (std::size_t round = 0; round < work.size(); ++round) work[round] *= speeds[round];
  const Estimate estimate = estimate_median(work);
  level.typical += std::log(estimate.value / median(pace.times));
  level.noise = half_width(estimate.interval);
  if (level.best) *level.best += std::log(std::ranges::max(speeds));
  return level;
}

// Declining a case or lacking the memory for it says nothing about the code.
bool is_failure(const std::string& status) {
  return status != "passed" && status != "incomplete_evidence" && status != "resource_exceeded" &&
         status != "revoked";
}

CaseChange measure(const Measurement& before, const Measurement& after) {
  CaseChange change{&before, &after};
  if (before.status == "passed" && is_failure(after.status)) change.finding = Finding::broken;
  if (after.status == "passed" && is_failure(before.status)) change.finding = Finding::mended;
  if (before.status != "passed" || after.status != "passed" || !before.timing || !after.timing)
    return change;

  Level old_level = level_of(*before.timing);
  Level new_level = level_of(*after.timing);
  const auto typical = [&] { return new_level.typical - old_level.typical; };
  const auto best = [&] {
    return old_level.best && new_level.best ? *new_level.best - *old_level.best : typical();
  };
  change.finding = Finding::same;
  change.measured = typical();
  const double measured_best = best();
  if (before.pace && after.pace && before.pace->basis == after.pace->basis) {
    const double computing = (before.pace->computing + after.pace->computing) / 2;
    const std::optional<Samples> old_speeds = trusted_speeds(*before.pace, computing);
    const std::optional<Samples> new_speeds = trusted_speeds(*after.pace, computing);
    if (old_speeds && new_speeds) {
      old_level = corrected(old_level, *before.pace, *old_speeds);
      new_level = corrected(new_level, *after.pace, *new_speeds);
    }
  }
  change.machine = change.measured - typical();
  change.typical = agreed(change.measured, typical());
  change.best = agreed(measured_best, best());
  change.noise = std::hypot(old_level.noise, new_level.noise);
  return change;
}

double scatter_of(Samples values) {
  const double middle = median(values);
  for (double& value : values) value = std::abs(value - middle);
  return kDeviationsPerMad * median(values);
}

double standard_error(const Samples& values) {
  return deviation_of(values) / std::sqrt(static_cast<double>(values.size() - 1));
}

void judge_group(GroupChange& group, double least) {
  Samples typical;
  Samples best;
  for (const CaseChange& change : group.cases) {
    if (change.finding != Finding::same) continue;
    typical.push_back(change.typical);
    best.push_back(change.best);
    group.measured += change.measured;
    group.machine += change.machine;
  }
  group.timed = typical.size();
  if (typical.empty()) return;
  group.measured /= static_cast<double>(group.timed);
  group.machine /= static_cast<double>(group.timed);
  group.mean = agreed(group.measured, mean_of(typical));
  if (group.is_control) return;

  const double overall = agreed(group.mean, mean_of(best));
  if (group.timed >= kFewestForAMean && std::abs(overall) > least &&
      std::abs(group.mean) > kDeviations * standard_error(typical)) {
    group.finding = overall > 0 ? Finding::slower : Finding::faster;
  }
  const double scatter = group.timed >= kFewestForScatter ? kDeviations * scatter_of(typical) : 0;
  for (CaseChange& change : group.cases) {
    const double sure = agreed(change.typical, change.best);
    if (change.finding != Finding::same || std::abs(sure) <= least) continue;
    const Finding direction = sure > 0 ? Finding::slower : Finding::faster;
    const bool stands_out = std::abs(sure) > scatter && std::abs(change.typical) > change.noise;
    if (stands_out || group.finding == direction) {
      change.finding = direction;
    } else if (sure > 0) {
      change.finding = Finding::suspect;
    }
  }
}

}  // namespace

bool GroupChange::regressed() const {
  const auto is_worse = [](const CaseChange& change) {
    return change.finding == Finding::slower || change.finding == Finding::broken;
  };
  return !is_control &&
         (finding == Finding::slower || std::any_of(cases.begin(), cases.end(), is_worse));
}

std::vector<GroupChange> judge(const Pairing& pairing, double threshold) {
  std::vector<GroupChange> groups;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const auto& [before, after] : pairing.pairs) {
    const auto [place, is_new] =
        places.try_emplace({after->suite, after->contender}, groups.size());
    if (is_new)
      groups.push_back({.suite = after->suite,
                        .contender = after->contender,
                        .cases = {},
                        .is_control = is_library(after->contender)});
    GroupChange& group = groups[place->second];
    group.cases.push_back(measure(*before, *after));
    if (before->digest("implementationDigest") != after->digest("implementationDigest"))
      group.is_control = false;
  }
  for (GroupChange& group : groups) judge_group(group, std::log1p(threshold));
  return groups;
}

}  // namespace tilemul::bench
