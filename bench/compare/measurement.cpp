#include "bench/compare/measurement.hpp"

#include <array>
#include <deque>
#include <map>

#include "bench/errors.hpp"
#include "bench/records/digest.hpp"
#include "bench/records/saved_case.hpp"

namespace tilemul::bench {
namespace {

double seconds_of(const Json& duration) {
  try {
    return nanoseconds_of(duration.value()) / 1e9;
  } catch (const InputError&) {
    duration.reject("nanoseconds, or a duration such as \"8.1 us\"");
  }
}

std::optional<Timing> timing_of(const Json& spec) {
  const std::optional<Json> given = spec.find("timing");
  if (!given) return std::nullopt;
  const Json latency = given->at("latencyNs");
  std::optional<Json> typical = latency.find(given->text_or("primaryStatistic", "median"));
  if (!typical) typical = latency.find("median");
  if (!typical) typical = latency.at("mean");
  Timing timing{seconds_of(*typical), std::nullopt, std::nullopt};
  if (timing.typical == 0) typical->reject("above zero");
  if (const std::optional<Json> best = latency.find("minimum")) timing.best = seconds_of(*best);
  if (const std::optional<Json> interval = latency.find("confidence95")) {
    const std::vector<Json> ends = interval->items();
    if (ends.size() != 2) interval->reject("a pair");
    timing.interval = {seconds_of(ends[0]), seconds_of(ends[1])};
  } else if (latency.find("p05") && latency.find("p95")) {
    timing.interval = {seconds_of(latency.at("p05")), seconds_of(latency.at("p95"))};
  }
  return timing;
}

std::optional<Pace> pace_of(const Record& record, const Case& problem) {
  if (!record.is_ours() || !record.environment) return std::nullopt;
  const Json spec = record.run.at("spec");
  Pace pace{canonical_json(record.environment->at("spec").at("hardware").value()) +
                spec.at("protocolDigest").text() + label_of(record.run, "probe_isa"),
            rounds_of(record.run, "latency_ns"), rounds_of(record.run, "probe_flops"),
            rounds_of(record.run, "probe_bytes_per_second")};
  const std::size_t rounds = pace.times.size();
  if (rounds == 0 || pace.flops.size() != rounds || pace.bandwidth.size() != rounds)
    return std::nullopt;
  const double computing = flops_of(problem) / median(pace.flops);
  const double reading = static_cast<double>(operand_bytes(problem)) / median(pace.bandwidth);
  pace.computing = computing > 0 ? computing / (computing + reading) : 0;
  return pace;
}

Measurement measurement_of(const Record& record) {
  const Json spec = record.run.at("spec");
  Measurement measurement{record,
                          record.case_name(),
                          "",
                          spec.at("workloadDigest").text(),
                          spec.at("status").text(),
                          timing_of(spec)};
  if (record.is_ours() && record.implementation) {
    measurement.contender = record.implementation->at("spec").at("callable").at("symbol").text();
    measurement.suite = spec.at("sourceNative").at("benchmark").text();
  }
  try {
    const Case problem = record.problem();
    measurement.outline = outline_of(problem).name();
    measurement.product = fmt::format("{} {} {} {} {}", measurement.outline, problem.y.type_name(),
                                      problem.bias.has_value(), name_of(problem.activation),
                                      name_of(problem.quantize_a));
    measurement.pace = pace_of(record, problem);
  } catch (const Unsupported&) {
    return measurement;  // only its digest can match it
  }
  return measurement;
}

using Key = std::string (*)(const Measurement&);

std::string by_workload(const Measurement& m) {
  return m.contender + "\n" + m.digest("workloadDigest");
}

// Other people's records have no contender, and stand against tilemul.
std::string by_product(const Measurement& m) {
  return (m.contender.empty() ? "tilemul" : m.contender) + "\n" + m.product;
}

// From the closest match to the loosest.
constexpr std::array<Key, 6> kKeys{
    [](const Measurement& m) { return by_workload(m) + m.digest("protocolDigest") + m.name; },
    [](const Measurement& m) {
      return by_workload(m) + m.digest("protocolDigest") + m.digest("implementationDigest");
    },
    [](const Measurement& m) { return by_workload(m) + m.digest("protocolDigest"); },
    [](const Measurement& m) { return by_workload(m) + m.name; },
    by_workload,
    by_product};

}  // namespace

std::vector<Measurement> load_measurements(const std::string& path) {
  std::vector<Measurement> measurements;
  for (const Record& record : RecordSet::load(path).records()) {
    try {
      measurements.push_back(measurement_of(record));
    } catch (const InputError& error) {
      throw error.in_file(record.file);
    }
  }
  if (measurements.empty())
    fail("{}: it has no KernelIndex record of a run; `tilemul bench --out DIR` writes them", path);
  return measurements;
}

Pairing pair_up(const std::vector<Measurement>& before, const std::vector<Measurement>& after) {
  std::vector<const Measurement*> partner(after.size());
  std::vector<bool> taken(before.size());
  for (const Key key : kKeys) {
    std::map<std::string, std::deque<std::size_t>> waiting;
    for (std::size_t index = 0; index < before.size(); ++index) {
      if (!taken[index]) waiting[key(before[index])].push_back(index);
    }
    for (std::size_t index = 0; index < after.size(); ++index) {
      const auto found =
          partner[index] == nullptr ? waiting.find(key(after[index])) : waiting.end();
      if (found == waiting.end() || found->second.empty()) continue;
      const Measurement& candidate = before[found->second.front()];
      // Two of our workloads with different digests differ in some way that the product leaves out.
      if (key == by_product && candidate.record.is_ours() && after[index].record.is_ours())
        continue;
      partner[index] = &candidate;
      taken[found->second.front()] = true;
      found->second.pop_front();
    }
  }
  Pairing pairing;
  for (std::size_t index = 0; index < after.size(); ++index) {
    if (partner[index] == nullptr) pairing.only_after.push_back(&after[index]);
    if (partner[index] != nullptr) pairing.pairs.emplace_back(partner[index], &after[index]);
  }
  for (std::size_t index = 0; index < before.size(); ++index) {
    if (!taken[index]) pairing.only_before.push_back(&before[index]);
  }
  return pairing;
}

}  // namespace tilemul::bench
