#include <fmt/core.h>

#include <algorithm>

#include "bench/charts/axis.hpp"
#include "bench/charts/drawing.hpp"
#include "bench/charts/report_charts.hpp"
#include "bench/charts/svg.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

constexpr double kSpeedupLeft = 290;
constexpr double kSpeedupRight = kChartWidth - 20;
constexpr double kSpeedupTop = 44;
constexpr std::size_t kNameLetters = 42;

std::string draw_row(const Section& section, const CaseResult& result, const Axis& axis, double top,
                     double height) {
  const std::vector<PeerSpeedup> peers = peer_speedups(result);
  const Status status = result.own().status;
  const bool lost = status != Status::ok || (!peers.empty() && peers.front().speedup.value <= 1);
  const double baseline = top + height / 2 + 4;
  std::string drawn = svg::line(0, top + height, kSpeedupRight, 0, kGridStroke);
  drawn += fmt::format("<g fill='{}'>{}{}</g>\n", lost ? kLossColour : "#222",
                       svg::tooltip(result.problem.name),
                       svg::label(kSpeedupLeft - 8, baseline,
                                  abridged(result.problem.name, kNameLetters), kRightAligned));
  if (peers.empty()) {
    return drawn + svg::label(kSpeedupLeft + 4, baseline,
                              status == Status::ok ? "no peer finished"
                                                   : fmt::format("tilemul: {}", name_of(status)),
                              "font-style='italic'");
  }
  for (const auto& [peer, speedup] : peers) {
    const std::size_t contender = contender_number(section.peers, peer->name);
    const double y = top + height * static_cast<double>(contender) /
                               static_cast<double>(section.peers.size() + 1);
    if (speedup.interval) {
      const double low = axis.at(speedup.interval->low);
      drawn += svg::line(low, y, axis.at(speedup.interval->high) - low, 0,
                         fmt::format("stroke='{}' stroke-width='1.5'", colour_of(contender)));
    }
    drawn += mark(
        axis.at(speedup.value), y, contender,
        fmt::format("{}: {} over {}", result.problem.name, speedup_text(speedup, 2), peer->name));
  }
  return drawn;
}

}  // namespace

std::string speedup_chart(const Section& section) {
  std::vector<double> values;
  for (const CaseResult& result : section.results) {
    for (const auto& [peer, speedup] : peer_speedups(result)) {
      const Interval reach = speedup.interval.value_or(Interval{speedup.value, speedup.value});
      values.insert(values.end(), {reach.low, reach.high});
    }
  }
  if (values.empty()) return "";
  values.push_back(1);

  const Axis axis = Axis::logarithmic(values, kSpeedupLeft, kSpeedupRight);
  const double row_height = 13 + 5 * static_cast<double>(section.peers.size());
  const double height = row_height * static_cast<double>(section.results.size());
  std::string drawn = legend(section.peers, false);
  drawn += fmt::format("<path d='M{} {}H{:.1f}v{}H{}z' fill='#fdf1e8'/>\n", kSpeedupLeft,
                       kSpeedupTop, axis.at(1), height, kSpeedupLeft);
  // It may be taller than the screen, so both ends have the labels.
  drawn += axis.columns(kSpeedupTop - 21, kSpeedupTop - 21, Axis::kTimes) +
           axis.columns(kSpeedupTop, kSpeedupTop + height, Axis::kTimes);
  double top = kSpeedupTop;
  for (const CaseResult& result : section.results) {
    drawn += draw_row(section, result, axis, top, row_height);
    top += row_height;
  }
  return svg::picture(kChartWidth, top + 22, drawn);
}

}  // namespace tilemul::bench
