#include "bench/records/saved_case.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "bench/errors.hpp"
#include "bench/output/text.hpp"
#include "bench/race/statistics.hpp"
#include "bench/records/digest.hpp"
#include "bench/records/manifest.hpp"
#include "bench/records/workload_manifest.hpp"

namespace tilemul::bench {
namespace {

using nlohmann::json;

// Raised when the method changes so that earlier times are no longer comparable.
constexpr const char* kMethodVersion = "1";

struct StatusName {
  Status status;
  const char* in_kernelindex;
};
constexpr std::array<StatusName, 9> kStatuses{{{Status::ok, "passed"},
                                               {Status::unsupported, "incomplete_evidence"},
                                               {Status::no_memory, "resource_exceeded"},
                                               {Status::missing, "incomplete_evidence"},
                                               {Status::failed, "runtime_error"},
                                               {Status::crashed, "runtime_error"},
                                               {Status::hung, "timeout"},
                                               {Status::too_slow, "timeout"},
                                               {Status::wrong, "incorrect_numerical"}}};

// Simulated times get another name, and stay out of KernelIndex's own fields, so that no tool takes
// them for measurements.
std::string named(const char* figure, const Conditions& conditions) {
  return fmt::format("{}{}", conditions.is_simulated() ? "simulated_" : "", figure);
}

const char* kernelindex_status(const Outcome& outcome, const Conditions& conditions) {
  // A peer's rounds end early when tilemul drops out.
  if (outcome.status == Status::ok && (outcome.seconds.empty() || conditions.is_simulated()))
    return "incomplete_evidence";
  const auto matches = [&](const StatusName& name) { return name.status == outcome.status; };
  return std::find_if(kStatuses.begin(), kStatuses.end(), matches)->in_kernelindex;
}

Status parse_status(const Json& label) {
  for (const StatusName& name : kStatuses) {
    if (label.text() == name_of(name.status)) return name.status;
  }
  label.reject("one of tilemul's outcomes");
}

json protocol_manifest(const Case& problem, const Conditions& conditions) {
  const char* kind = conditions.on_gpu() ? "gpu_" : "";
  std::string calls = count_of(static_cast<std::size_t>(conditions.threads), "thread");
  if (conditions.times_each_call()) calls = "each call timed alone";
  if (conditions.on_webgpu()) {
    kind = "webgpu_";
    calls = "calls queued, and timed until the GPU is idle";
  }
  const std::string family = fmt::format("tilemul_{}{}_{}", kind, problem.cold ? "cold" : "hot",
                                         conditions.packed ? "packed" : "input");
  const char* cold =
      conditions.times_each_call() ? "caches emptied before each call" : "B from memory";
  const std::string notes =
      fmt::format("{}; B {}; {}", calls, conditions.packed ? "prepared once" : "as an input",
                  problem.cold ? cold : "hot caches");
  json protocol = manifest("BenchmarkProtocol", family,
                           {{"harness", {{"name", "tilemul bench"}, {"version", kMethodVersion}}},
                            {"measurement",
                             {{"timer", conditions.timer},
                              {"primaryStatistic", "median"},
                              {"compileIncluded", false},
                              {"setupIncluded", false},
                              {"inputRegeneration", "never"}}},
                            {"correctness",
                             {{"reference", "f64 product of the same inputs"},
                              {"comparator", "elementwise_error_bound"}}},
                            {"comparability", {{"family", family}, {"notes", notes}}}});
  protocol["metadata"]["description"] =
      "Contenders take turns in short rounds, each in its own process. A sample is the mean call "
      "of one turn.";
  set_label(protocol, "threads", std::to_string(conditions.threads));
  set_label(protocol, "packed", conditions.packed ? "true" : "false");
  return protocol;
}

json environment_manifest(const Host& host) {
  json hardware{{"vendor", host.vendor},
                {"product", shorten(host.product, kLabelBytes)},
                {"architecture", host.architecture},
                {"count", host.count}};
  if (host.memory_bytes > 0) hardware["memoryBytes"] = host.memory_bytes;
  return manifest("ExecutionEnvironment", host.product,
                  {{"hardware", hardware},
                   {"software",
                    {{"operatingSystem", shorten(host.system, kLabelBytes)},
                     {"kernel", shorten(host.kernel, kLabelBytes)}}}});
}

Host host_of(const Json& environment) {
  const Json hardware = environment.at("spec").at("hardware");
  const Json software = environment.at("spec").at("software");
  return {hardware.at("vendor").text(),          hardware.at("product").text(),
          hardware.at("architecture").text(),    hardware.at("count").integer(),
          hardware.integer_or("memoryBytes", 0), software.at("operatingSystem").text(),
          software.at("kernel").text()};
}

json implementation_manifest(const Contender& contender, const SavedCase& saved,
                             const json& operation) {
  json spec{{"projectRevision", {{"version", shorten(contender.version, kVersionBytes)}}},
            {"operation", {{"specDigest", digest_of(operation)}}},
            {"callable", {{"language", contender.language}, {"symbol", contender.name}}},
            {"support",
             {{"hardwareArchitectures", json::array({saved.host.architecture})},
              {"dtypes", json::array({outline_of(saved.result.problem).dtype})}}},
            {"licensing", json::object()}};
  if (!contender.source_digest.empty()) spec["source"]["contentDigest"] = contender.source_digest;
  json implementation = manifest("ImplementationRevision", contender.name, spec);
  implementation["metadata"]["description"] = shorten(contender.version, kDescriptionBytes);
  return implementation;
}

Contender contender_of(const Json& implementation) {
  const Json spec = implementation.at("spec");
  const std::optional<Json> source = spec.find("source");
  return {spec.at("callable").at("symbol").text(),
          implementation.at("metadata").text_or("description", ""),
          source ? source->at("contentDigest").text() : "",
          spec.at("callable").at("language").text()};
}

json timing_of(const Samples& seconds) {
  const auto nanoseconds = [](double value) {
    return std::llround(std::min(value * 1e9, 0x1p53 - 1));
  };
  const Estimate estimate = estimate_median(seconds);
  Samples deviations = seconds;
  for (double& sample : deviations) sample = std::abs(sample - estimate.value);
  json latency{{"median", nanoseconds(estimate.value)},
               {"minimum", nanoseconds(*std::min_element(seconds.begin(), seconds.end()))},
               {"maximum", nanoseconds(*std::max_element(seconds.begin(), seconds.end()))},
               {"mad", nanoseconds(median(deviations))}};
  if (estimate.interval) {
    latency["confidence95"] =
        json::array({nanoseconds(estimate.interval->low), nanoseconds(estimate.interval->high)});
  }
  return {{"primaryStatistic", "median"}, {"samples", seconds.size()}, {"latencyNs", latency}};
}

std::string round_key(const std::string& series, std::size_t round) {
  return fmt::format("{}_{:02}", series, round + 1);
}

json metrics_of(const SavedCase& saved, const Outcome& outcome) {
  const CaseResult& result = saved.result;
  json metrics = json::object();
  const auto add_rounds = [&](const std::string& series, const Samples& samples, double unit) {
    for (std::size_t round = 0; round < samples.size(); ++round)
      metrics[round_key(series, round)] = samples[round] * unit;
  };
  add_rounds(named("latency_ns", saved.conditions), outcome.seconds, 1e9);
  if (outcome.seconds.empty()) return metrics;
  add_rounds("probe_flops", result.probes.flops, 1);
  add_rounds("probe_bytes_per_second", result.probes.bandwidth, 1);
  metrics[named("peak_flops", saved.conditions)] = result.peak_flops;
  metrics[named("peak_bytes_per_second", saved.conditions)] = result.peak_bandwidth;
  if (&outcome != &result.own()) return metrics;
  if (!saved.conditions.on_gpu()) metrics["extra_memory_bytes"] = result.extra_memory;
  for (const auto& [name, figure] : result.plans)
    metrics[named("plan_", saved.conditions) + name] = figure;
  return metrics;
}

json run_manifest(const SavedCase& saved, const Outcome& outcome, const json& record) {
  json spec{{"status", kernelindex_status(outcome, saved.conditions)},
            {"observedAt", saved.observed_at},
            {"sourceNative",
             {{"source", "tilemul"},
              {"benchmark", shorten(saved.suite, kLabelBytes)},
              {"metrics", metrics_of(saved, outcome)}}}};
  for (const std::string part : {"implementation", "workload", "protocol", "environment"}) {
    spec[part + "Digest"] = digest_of(record[part]);
  }
  if (!outcome.seconds.empty()) {
    spec["correctness"] = {{"comparator", record["workload"]["spec"]["correctness"]["comparator"]},
                           {"maximumRelativeError", outcome.error},
                           {"matchedRatio", 1}};
  }
  if (!outcome.seconds.empty() && !saved.conditions.is_simulated()) {
    const Case& problem = saved.result.problem;
    spec["timing"] = timing_of(outcome.seconds);
    const auto rate = [&](const char* metric, const char* unit, double per_call) {
      return json{{"metric", metric},
                  {"unit", unit},
                  {"statistic", "median"},
                  {"value", per_call / median(outcome.seconds)}};
    };
    spec["measurements"] = json::array(
        {rate("throughput", "flops", flops_of(problem)),
         rate("bandwidth", "bytes_per_second", static_cast<double>(operand_bytes(problem)))});
  }
  json run = manifest("BenchmarkRun", outcome.name + " on " + saved.result.problem.name, spec);
  if (!outcome.detail.empty())
    run["metadata"]["description"] = shorten(outcome.detail, kDescriptionBytes);
  set_label(run, "tilemul_format", std::to_string(kRecordFormat));
  set_label(run, "case_key", saved.key);
  set_label(run, "probe_isa", saved.conditions.isa);
  set_label(run, "outcome", name_of(outcome.status));
  set_label(run, "kernel", outcome.kernel);
  set_label(run, "quantize_a", name_of(outcome.quantize_a));
  return run;
}

const Json& required(const std::optional<Json>& manifest, const Record& record, const char* name) {
  if (!manifest) fail_at(record.run.line(), "the record lacks its {}", name);
  return *manifest;
}

Outcome outcome_of(const Record& record, const std::string& name, const Conditions& conditions) {
  const Json labels = record.run.at("metadata").at("labels");
  Outcome outcome{name,
                  parse_status(labels.at("outcome")),
                  record.run.at("metadata").text_or("description", ""),
                  labels.text_or("kernel", ""),
                  0,
                  rounds_of(record.run, named("latency_ns", conditions)),
                  parse_quantization(labels.at("quantize_a").text())};
  for (double& sample : outcome.seconds) sample /= 1e9;
  if (const std::optional<Json> check = record.run.at("spec").find("correctness")) {
    outcome.error = check->number_or("maximumRelativeError", 0);
  }
  if (outcome.status != Status::ok) outcome.seconds.clear();
  return outcome;
}

// From the record of the first contender, which is tilemul.
SavedCase begin_case(const Record& record) {
  const Json spec = record.run.at("spec");
  const Json metrics = spec.at("sourceNative").at("metrics");
  const Json& protocol = required(record.protocol, record, "protocol");
  const Json labels = protocol.at("metadata").at("labels");
  const Conditions conditions{.threads = static_cast<int>(labels.at("threads").integer()),
                              .packed = labels.at("packed").flag(),
                              .isa = label_of(record.run, "probe_isa"),
                              .timer = protocol.at("spec").at("measurement").at("timer").text()};
  PlanFigures plans;
  const std::string prefix = named("plan_", conditions);
  for (const auto& [name, figure] : metrics.members()) {
    if (name.starts_with(prefix)) plans[name.substr(prefix.size())] = figure.number();
  }
  return {spec.at("sourceNative").at("benchmark").text(),
          label_of(record.run, "case_key"),
          {case_of_workload(required(record.workload, record, "workload")),
           {},
           metrics.number_or(named("peak_flops", conditions), 0),
           metrics.number_or(named("peak_bytes_per_second", conditions), 0),
           metrics.integer_or("extra_memory_bytes", 0),
           {rounds_of(record.run, "probe_flops"), rounds_of(record.run, "probe_bytes_per_second")},
           plans},
          conditions,
          {},
          host_of(required(record.environment, record, "environment")),
          spec.at("observedAt").text()};
}

void add_outcome(const Record& record, SavedCase& saved) {
  saved.contenders.push_back(
      contender_of(required(record.implementation, record, "implementation")));
  const Outcome& outcome = saved.result.outcomes.emplace_back(
      outcome_of(record, saved.contenders.back().name, saved.conditions));
  const Outcome& own = saved.result.own();
  const bool timed = own.status == Status::ok && outcome.status == Status::ok;
  if (timed && (outcome.seconds.empty() || outcome.seconds.size() != own.seconds.size() ||
                !(saved.result.peak_flops > 0))) {
    fail_at(record.run.line(), "the rounds of {} are incomplete", outcome.name);
  }
}

}  // namespace

std::string SavedCase::place() const {
  return conditions.on_gpu() ? host.product
                             : count_of(static_cast<std::size_t>(conditions.threads), "thread");
}

std::string case_key(const std::string& suite, const Case& problem, const Conditions& conditions) {
  const std::string file = std::filesystem::path(suite).lexically_normal();
  return sha256_of(
      canonical_json(json::array({file, problem.name, workload_digest(problem),
                                  digest_of(protocol_manifest(problem, conditions))})));
}

std::string records_of(const SavedCase& saved) {
  const Case& problem = saved.result.problem;
  json record{{"operation", operation_manifest(problem)},
              {"workload", workload_manifest(problem)},
              {"protocol", protocol_manifest(problem, saved.conditions)},
              {"environment", environment_manifest(saved.host)}};
  json records = json::array();
  for (std::size_t index = 0; index < saved.result.outcomes.size(); ++index) {
    record["implementation"] =
        implementation_manifest(saved.contenders.at(index), saved, record["operation"]);
    record["run"] = run_manifest(saved, saved.result.outcomes[index], record);
    records.push_back(record);
  }
  return records.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
}

std::vector<double> rounds_of(const Json& run, const std::string& series) {
  const Json metrics = run.at("spec").at("sourceNative").at("metrics");
  Samples samples;
  while (const std::optional<Json> value = metrics.find(round_key(series, samples.size()))) {
    samples.push_back(value->number());
    if (!(samples.back() > 0 && samples.back() < 1e30)) value->reject("above zero and finite");
  }
  return samples;
}

std::vector<SavedCase> saved_cases(const std::vector<Record>& records) {
  std::vector<SavedCase> cases;
  const Record* first = nullptr;
  for (const Record& record : records) {
    try {
      if (!record.is_ours()) continue;
      if (first == nullptr || first->file != record.file ||
          cases.back().key != label_of(record.run, "case_key")) {
        cases.push_back(begin_case(record));
        first = &record;
      }
      add_outcome(record, cases.back());
    } catch (const InputError& error) {
      throw error.in_file(record.file);
    } catch (const Unsupported& reason) {
      throw InputError(reason.what(), record.run.line()).in_file(record.file);
    }
  }
  return cases;
}

}  // namespace tilemul::bench
