#include "bench/output/results_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "bench/files/normalize.hpp"
#include "bench/output/text.hpp"
#include "bench/race/summary.hpp"

namespace tilemul::bench {
namespace {

struct Row {
  std::string start;
  std::string time;
  std::string rate;
  std::string share;
  std::string best;
  std::string ceiling;
  std::string error;
  std::string memory;
  std::string speedup;
  std::string kernel;
};

std::string format_row(const Row& row, bool has_peers) {
  return fmt::format("{}{:>7}  {:>12}  {:>5} {:>4}  {:>12}  {:>7}  {:>7}  {:<{}}{}\n", row.start,
                     row.time, row.rate, row.share, row.best, row.ceiling, row.error, row.memory,
                     row.speedup, has_peers ? 21 : 0, printable(row.kernel));
}

constexpr std::string_view kShapeHeading = "type and shape";

// Nothing that the name says already.
std::string shape_of(const Case& problem) {
  std::vector<std::string> parts;
  const std::string outline = outline_of(problem).name();
  if (problem.name.find(outline) == std::string::npos) parts.push_back(outline);
  if (problem.calls > 1) parts.push_back(count_of(static_cast<std::size_t>(problem.calls), "call"));
  return joined(parts, ", ");
}

const char* symbol_of(Metric::Unit unit) {
  if (unit == Metric::Unit::bytes) return "B";
  return unit == Metric::Unit::flops ? "FLOP" : "OP";
}

std::string format_estimate(const Estimate& estimate, int decimals) {
  std::string value = fmt::format("{:.{}f}", estimate.value, decimals);
  if (!estimate.interval) return value;
  return fmt::format("{0} [{1:.{3}f}, {2:.{3}f}]", value, estimate.interval->low,
                     estimate.interval->high, decimals);
}

Row timed_row(const CaseResult& result, const Outcome& outcome) {
  const Metric metric = metric_of(result.problem);
  const Roofline roofline = roofline_of(result);
  const double seconds = median(outcome.seconds);
  const double best = *std::min_element(outcome.seconds.begin(), outcome.seconds.end());
  Row row;
  row.time = format_seconds(seconds);
  row.rate = format_rate(metric.per_call / seconds, symbol_of(metric.unit));
  if (roofline.unit == Metric::Unit::bytes || under_ceiling(result.problem, outcome)) {
    row.share = fmt::format("{:.0f}%", 100 * roofline.seconds / seconds);
    row.best = fmt::format("{:.0f}%", 100 * roofline.seconds / best);
  }
  row.error = fmt::format("{:.1e}", outcome.error);
  row.kernel = outcome.kernel;
  if (&outcome == &result.own()) {
    row.ceiling = format_rate(roofline.rate, symbol_of(roofline.unit));
    if (result.extra_memory != 0) row.memory = format_bytes(result.extra_memory);
  } else if (result.own().status == Status::ok) {
    row.speedup = format_estimate(estimate_median(speedups(result.own(), outcome)), 2);
  }
  return row;
}

// ", 2 too slow, 1 crashed" for each status other than ok.
std::string dropouts_of(const std::map<Status, std::size_t>& counts) {
  std::string text;
  for (const auto& [status, count] : counts) {
    if (status != Status::ok) text += fmt::format(", {} {}", count, name_of(status));
  }
  return text;
}

// One mean over several formats would hide a slow one.
std::string lines_by_format(std::span<const CaseResult> results) {
  std::map<std::string, std::vector<CaseResult>> groups;
  bool any_quantized = false;
  for (const CaseResult& result : results) {
    groups[result.problem.b.type_name()].push_back(result);
    any_quantized = any_quantized || result.problem.b.is_quantized();
  }
  if (!any_quantized || groups.size() < 2) return "";
  std::string text;
  for (const auto& [type, group] : groups) {
    for (const Standing& standing : standings(group)) {
      if (standing.opponent == kBestPeer) continue;
      text +=
          fmt::format("  {:<7}{:<22} over {} in {}\n", type, format_estimate(standing.speedup, 3),
                      standing.opponent, count_of(standing.cases, "case"));
    }
    if (const BandwidthShare cold = bandwidth_share(group); cold.cases > 0) {
      text += fmt::format("  {:<7}{:<22} of the read bandwidth in {}\n", type,
                          format_estimate(cold.share, 3), count_of(cold.cases, "case"));
    }
  }
  return text.empty() ? "" : "The same for each type of weights:\n" + text;
}

}  // namespace

ResultsTable::ResultsTable(const Workload& workload, bool has_peers)
    : name_width_(has_peers ? 14 : 4), has_peers_(has_peers) {
  constexpr std::size_t kWidest = 80;
  for (const Case& problem : workload.cases) {
    name_width_ = std::max(name_width_, std::min(printable(problem.name).size(), kWidest));
    if (!shape_of(problem).empty())
      shape_width_ = std::max({shape_width_, shape_of(problem).size(), kShapeHeading.size()});
  }
}

std::string ResultsTable::start_of_row(const std::string& name, std::string_view shape) const {
  return fmt::format("{:<{}}{:<{}}", printable(name), name_width_ + 2, shape,
                     shape_width_ > 0 ? shape_width_ + 2 : 0);
}

std::string ResultsTable::header() const {
  return format_row(
      {start_of_row("case", shape_width_ > 0 ? kShapeHeading : ""), "time", "rate", "share", "best",
       "ceiling", "error", "memory", has_peers_ ? "tilemul's speed-up" : "", "kernel"},
      has_peers_);
}

std::string ResultsTable::rows(const CaseResult& result) const {
  std::string text;
  for (const Outcome& outcome : result.outcomes) {
    const bool own = &outcome == &result.own();
    const std::string start = own ? start_of_row(result.problem.name, shape_of(result.problem))
                                  : start_of_row("  " + outcome.name, "");
    if (outcome.status != Status::ok) {
      text += fmt::format("{}{}: {}\n", start, name_of(outcome.status), printable(outcome.detail));
    } else if (!outcome.seconds.empty()) {
      Row row = timed_row(result, outcome);
      row.start = start;
      text += format_row(row, has_peers_);
    }
  }
  return text;
}

std::string summary_lines(const Workload& workload, std::span<const CaseResult> results) {
  std::map<std::string, std::map<Status, std::size_t>> peers;
  std::map<Status, std::size_t> own;
  std::size_t unscored = 0;
  for (const CaseResult& result : results) {
    ++own[result.own().status];
    if (!result.problem.scored) {
      ++unscored;
      continue;
    }
    for (const Outcome& peer : std::span(result.outcomes).subspan(1))
      ++peers[peer.name][peer.status];
  }
  std::string text = fmt::format("{}: {} of {} correct", printable(workload.name), own[Status::ok],
                                 count_of(results.size(), "case"));
  text += dropouts_of(own);
  if (unscored > 0)
    text += fmt::format("; the means leave out {}", count_of(unscored, "correctness case"));
  text += "\n";

  const std::vector<Standing> table = standings(results);
  if (!table.empty()) text += "Geometric mean of tilemul's speed-up, with its 95% interval:\n";
  for (const Standing& standing : table) {
    text += fmt::format("  {:<22} against {}: faster in {} of {}{}\n",
                        format_estimate(standing.speedup, 3), standing.opponent, standing.wins,
                        count_of(standing.cases, "case"), dropouts_of(peers[standing.opponent]));
    peers.erase(standing.opponent);
  }
  for (const auto& [name, counts] : peers) {
    text += fmt::format("  {} finished no case{}\n", name, dropouts_of(counts));
  }
  if (const BandwidthShare cold = bandwidth_share(results); cold.cases > 0) {
    text +=
        fmt::format("Geometric mean of tilemul's share of the read bandwidth:\n  {:<22} in {}\n",
                    format_estimate(cold.share, 3), count_of(cold.cases, "case"));
  }
  return text + lines_by_format(results);
}

std::string settings_lines(const Workload& workload, const Conditions& conditions) {
  std::set<std::string> settings;
  for (const Case& problem : workload.cases) {
    if (problem.cold) {
      settings.insert(conditions.times_each_call()
                          ? "the caches are emptied before each call"
                          : "B rotates through copies, so that it comes from memory");
    }
    const char* mode = name_of(problem.quantize_a);
    if (is_mxfp4(problem.b.format)) {
      settings.insert(fmt::format("MXFP4 in the {} layout, with quantize_a = {}",
                                  name_of(problem.b.layout), mode));
    } else if (bears_on(problem.quantize_a, problem.b)) {
      settings.insert(fmt::format("{} weights, with quantize_a = {}",
                                  problem.b.is_quantized() ? "GGUF" : "bf16", mode));
    }
  }
  std::string text;
  for (const std::string& setting : settings)
    text += printable(workload.name) + ": " + setting + "\n";
  return text;
}

std::string skipped_lines(const Workload& workload) {
  std::string text;
  for (const std::string& note : workload.notes)
    text += printable(workload.name + ": " + note) + "\n";
  if (workload.skipped.empty()) return text;
  text += fmt::format("{}: {} of its entries cannot be run:\n", printable(workload.name),
                      workload.skipped.size());
  constexpr std::size_t kMostNames = 3;
  std::vector<std::string> reasons;
  std::map<std::string, std::vector<std::string>> names;
  for (const SkippedEntry& entry : workload.skipped) {
    if (!names.contains(entry.reason)) reasons.push_back(entry.reason);
    names[entry.reason].push_back(entry.name);
  }
  for (const std::string& reason : reasons) {
    std::vector<std::string>& some = names[reason];
    const std::size_t count = some.size();
    some.resize(std::min(count, kMostNames));
    text += printable(fmt::format("{:>7}  {}: {}{}", count, reason, joined(some, ", "),
                                  count > kMostNames ? ", ..." : "")) +
            "\n";
  }
  return text;
}

}  // namespace tilemul::bench
