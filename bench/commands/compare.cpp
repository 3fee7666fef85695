#include <algorithm>
#include <cmath>
#include <set>

#include "bench/commands/commands.hpp"
#include "bench/compare/differences.hpp"
#include "bench/compare/verdict.hpp"
#include "bench/errors.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

const char* name_of(Finding finding) {
  switch (finding) {
    case Finding::same: return "same";
    case Finding::faster: return "faster";
    case Finding::suspect: return "suspect";
    case Finding::slower: return "SLOWER";
    case Finding::broken: return "BROKEN";
    case Finding::mended: return "mended";
    case Finding::untimed: return "not timed";
  }
  return "";
}

std::string percent(double logarithm) {
  return fmt::format("{:+.1f}%", 100 * std::expm1(logarithm));
}

std::string time_or_status(const Measurement& measurement) {
  if (measurement.status == "passed" && measurement.timing)
    return format_seconds(measurement.timing->typical);
  const std::string outcome = label_of(measurement.record.run, "outcome");
  return outcome.empty() ? measurement.status : outcome;
}

void print_differences(const Pairing& pairing) {
  constexpr std::size_t kMostLines = 30;
  std::set<std::string> said;
  for (const auto& [before, after] : pairing.pairs) {
    for (const std::string& line : differences(*before, *after)) {
      if (said.size() < kMostLines && said.insert(line).second)
        fmt::print("Note: {}\n", printable(line));
    }
  }
  if (!said.empty()) fmt::print("\n");
}

void print_group(const GroupChange& group, bool all, double threshold) {
  TextRows rows{{"case", "type and shape", "old", "new", "change", "unexplained", "finding"}};
  for (const CaseChange& change : group.cases) {
    const std::string before = time_or_status(*change.before);
    const std::string after = time_or_status(*change.after);
    const bool is_news =
        change.finding == Finding::untimed ? before != after : change.finding != Finding::same;
    if (!all && !is_news) continue;
    const bool timed = change.finding <= Finding::slower;
    rows.push_back({change.after->name, change.after->outline, before, after,
                    timed ? percent(change.measured) : "", timed ? percent(change.typical) : "",
                    name_of(change.finding)});
  }
  if (group.timed == 0 && rows.size() == 1) return;
  std::string line = group.contender.empty() ? "records" : group.contender + " in " + group.suite;
  if (group.timed > 0)
    line += fmt::format(": {} over {}", percent(group.measured), count_of(group.timed, "case"));
  if (group.finding != Finding::same) line += fmt::format(", {}", name_of(group.finding));
  if (group.is_control) line += ", in the same version, so that is noise";
  if (std::abs(group.machine) > threshold) {
    line += fmt::format(". The machine's own times changed by {}{}", percent(group.machine),
                        group.machine < 0 ? ", which may hide a slowdown" : "");
  }
  fmt::print("{}\n{}", printable(line), rows.size() > 1 ? aligned(rows, "<<>>>><") + "\n" : "");
}

void print_unpaired(const std::vector<const Measurement*>& runs, const std::string& path,
                    bool all) {
  constexpr std::size_t kMostNames = 10;
  if (runs.empty()) return;
  fmt::print("Only in {}: {}\n", printable(path), count_of(runs.size(), "record"));
  const std::size_t shown = all ? runs.size() : std::min(runs.size(), kMostNames);
  for (const Measurement* run : std::span(runs).first(shown)) {
    fmt::print("  {}{}\n", printable(run->name),
               run->contender.empty() ? "" : " by " + printable(run->contender));
  }
  if (shown < runs.size()) fmt::print("  and others, which --all lists\n");
}

}  // namespace

int run_compare(const CompareOptions& options) {
  const std::vector<Measurement> before = load_measurements(options.before);
  const std::vector<Measurement> after = load_measurements(options.after);
  const Pairing pairing = pair_up(before, after);
  if (pairing.pairs.empty()) {
    fail(
        "{} and {} have no case in common, with the same shapes, types, layouts and data: they "
        "start with {} and {}",
        options.before, options.after, before.front().name, after.front().name);
  }
  print_differences(pairing);
  const std::vector<GroupChange> groups = judge(pairing, options.threshold / 100);
  for (const GroupChange& group : groups)
    print_group(group, options.all, std::log1p(options.threshold / 100));
  print_unpaired(pairing.only_before, options.before, options.all);
  print_unpaired(pairing.only_after, options.after, options.all);

  const auto any_case = [&](const auto& holds) {
    return std::any_of(groups.begin(), groups.end(), [&](const GroupChange& group) {
      return std::any_of(group.cases.begin(), group.cases.end(), holds);
    });
  };
  if (any_case([&](const CaseChange& change) {
        return change.machine != 0 && (options.all || change.finding != Finding::same);
      })) {
    fmt::print(
        "The unexplained part of a change is what remains after the machine's own, by its "
        "probes.\n");
  }
  if (any_case([](const CaseChange& change) { return change.finding == Finding::suspect; })) {
    fmt::print(
        "A suspect is slower, but within the noise. To settle it, run both again with --filter and "
        "--rounds 200.\n");
  }
  const bool regressed = std::any_of(groups.begin(), groups.end(),
                                     [](const GroupChange& group) { return group.regressed(); });
  fmt::print("{} compared: {}\n", count_of(pairing.pairs.size(), "record"),
             regressed ? "REGRESSION" : "no regression");
  return regressed ? kExitFailed : 0;
}

}  // namespace tilemul::bench
