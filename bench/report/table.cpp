#include "bench/report/table.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

constexpr std::array kColumns{
    "case", "type and shape",   "contender",          "status", "time",
    "rate", "share of ceiling", "tilemul's speed-up", "error",  "kernel or reason"};
constexpr const char* kBlank = "<td></td>";

std::string text_cell(std::string_view text) {
  return "<td>" + markup_text(text) + "</td>";
}

std::string number_cell(double value, std::string_view text) {
  if (!std::isfinite(value)) return kBlank;
  return fmt::format("<td data-value='{:.9g}'>{}</td>", value, markup_text(text));
}

std::string rate_cell(const Case& problem, double seconds) {
  const Metric metric = metric_of(problem);
  const char* operation = metric.unit == Metric::Unit::flops ? "FLOP" : "OP";
  const double rate = metric.per_call / seconds;
  return number_cell(rate, format_rate(rate, metric.unit == Metric::Unit::bytes ? "B" : operation));
}

std::string share_cell(const CaseResult& result, const Outcome& outcome, double seconds) {
  const Roofline roofline = roofline_of(result);
  if (roofline.unit != Metric::Unit::bytes && !under_ceiling(result.problem, outcome))
    return kBlank;
  const double share = roofline.seconds / seconds;
  return number_cell(share, fmt::format("{:.0f}%", 100 * share));
}

std::string row_of(const CaseResult& result, const Outcome& outcome) {
  const bool ok = outcome.status == Status::ok;
  const char* verdict = ok ? "plain" : "dropout";
  if (outcome.status == Status::unsupported) verdict = "declined";
  std::string cells = text_cell(result.problem.name) +
                      text_cell(outline_of(result.problem).name()) + text_cell(outcome.name) +
                      text_cell(name_of(outcome.status));
  if (outcome.seconds.empty()) {
    cells += fmt::format("{0}{0}{0}{0}{0}", kBlank);
  } else {
    const double seconds = median(outcome.seconds);
    cells += number_cell(seconds, format_seconds(seconds)) + rate_cell(result.problem, seconds) +
             share_cell(result, outcome, seconds);
    if (&outcome != &result.own() && result.own().status == Status::ok) {
      const Estimate speedup = estimate_median(speedups(result.own(), outcome));
      cells += number_cell(speedup.value, speedup_text(speedup, 2));
      if (speedup.value <= 1) verdict = "loss";
    } else {
      cells += kBlank;
    }
    cells += number_cell(outcome.error, fmt::format("{:.1e}", outcome.error));
  }
  return fmt::format("<tr class='{}'>{}{}</tr>\n", verdict, cells,
                     text_cell(ok ? outcome.kernel : outcome.detail));
}

}  // namespace

std::string sortable_table(const Section& section) {
  std::string html = "<div class='scroll' tabindex='0'><table class='sortable'>\n<thead><tr>";
  for (const char* column : kColumns)
    html += fmt::format("<th scope='col'><button>{}</button></th>", column);
  html += "</tr></thead>\n<tbody>\n";
  for (const CaseResult& result : section.results) {
    for (const Outcome& outcome : result.outcomes) html += row_of(result, outcome);
  }
  return html + "</tbody></table></div>\n";
}

}  // namespace tilemul::bench
