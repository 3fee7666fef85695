#include "bench/race/summary.hpp"

#include <algorithm>
#include <map>

namespace tilemul::bench {
namespace {

Standing standing_of(const std::string& opponent, const std::vector<Samples>& cases) {
  const auto wins = std::count_if(cases.begin(), cases.end(),
                                  [](const Samples& ratios) { return median(ratios) > 1; });
  return {opponent, cases.size(), static_cast<std::size_t>(wins), estimate_geometric_mean(cases)};
}

}  // namespace

Samples speedups(const Outcome& own, const Outcome& peer) {
  Samples ratios(own.seconds.size());
  for (std::size_t round = 0; round < ratios.size(); ++round) {
    ratios[round] = peer.seconds[round] / own.seconds[round];
  }
  return ratios;
}

Roofline roofline_of(const CaseResult& result) {
  const auto bytes = static_cast<double>(operand_bytes(result.problem));
  const double computing = flops_of(result.problem) / result.peak_flops;
  const double reading = bytes > 0 ? bytes / result.peak_bandwidth : 0;
  if (computing >= reading) return {operation_unit(result.problem), result.peak_flops, computing};
  return {Metric::Unit::bytes, result.peak_bandwidth, reading};
}

std::vector<Standing> standings(std::span<const CaseResult> results) {
  std::map<std::string, std::vector<Samples>> by_peer;
  std::vector<Samples> against_best;
  for (const CaseResult& result : results) {
    if (result.own().status != Status::ok || !result.problem.scored) continue;
    Samples best;
    for (const Outcome& peer : std::span(result.outcomes).subspan(1)) {
      if (peer.status != Status::ok) continue;
      const Samples& ratios = by_peer[peer.name].emplace_back(speedups(result.own(), peer));
      if (best.empty() || median(ratios) < median(best)) best = ratios;
    }
    if (!best.empty()) against_best.push_back(best);
  }
  std::vector<Standing> table;
  table.reserve(by_peer.size() + 1);
  for (const auto& [name, cases] : by_peer) table.push_back(standing_of(name, cases));
  if (!against_best.empty()) table.push_back(standing_of(kBestPeer, against_best));
  return table;
}

BandwidthShare bandwidth_share(std::span<const CaseResult> results) {
  std::vector<Samples> cases;
  for (const CaseResult& result : results) {
    const Case& problem = result.problem;
    if (result.own().status != Status::ok || !problem.scored || !problem.cold) continue;
    if (metric_of(problem).unit != Metric::Unit::bytes) continue;
    const double reading = static_cast<double>(operand_bytes(problem)) / result.peak_bandwidth;
    for (double& sample : cases.emplace_back(result.own().seconds)) sample = reading / sample;
  }
  if (cases.empty()) return {};
  return {cases.size(), estimate_geometric_mean(cases)};
}

}  // namespace tilemul::bench
