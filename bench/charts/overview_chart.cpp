#include <fmt/core.h>

#include <algorithm>

#include "bench/charts/axis.hpp"
#include "bench/charts/drawing.hpp"
#include "bench/charts/report_charts.hpp"
#include "bench/charts/svg.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

constexpr double kOverviewLeft = 44;
constexpr double kOverviewTop = 52;
constexpr double kOverviewBottom = 236;
constexpr double kGap = 10;
constexpr double kLineHeight = 13;

struct Bar {
  double speedup = 1;
  std::string tooltip;
};

struct Group {
  const Section* section = nullptr;
  std::vector<Bar> bars;
};

std::vector<Bar> bars_of(const Section& section) {
  std::vector<Bar> bars;
  for (const CaseResult& result : section.results) {
    const std::vector<PeerSpeedup> peers = peer_speedups(result);
    if (!result.problem.scored || peers.empty()) continue;
    const auto& [peer, speedup] = peers.front();
    bars.push_back({speedup.value, fmt::format("{}: {} over {}", result.problem.name,
                                               speedup_text(speedup, 2), peer->name)});
  }
  std::ranges::sort(bars, {}, &Bar::speedup);
  return bars;
}

std::vector<std::string> notes_of(const Section& section) {
  std::vector<std::string> notes = section.conditions;
  if (section.standings.size() == 2) notes.push_back("vs " + section.standings.front().opponent);
  const auto unfinished = std::ranges::count_if(
      section.results, [](const CaseResult& result) { return result.own().status != Status::ok; });
  if (unfinished > 0) notes.push_back(fmt::format("{} not passed", unfinished));
  return notes;
}

std::string draw_group(const Group& group, const Axis& axis, double left, double width) {
  const double step = std::min(24.0, width / static_cast<double>(group.bars.size()));
  const double middle = left + width / 2;
  double x = middle - step * static_cast<double>(group.bars.size()) / 2;
  std::string drawn;
  for (const Bar& bar : group.bars) {
    drawn += fmt::format(
        "<path class='bar' d='M{:.2f} {:.1f}V{:.1f}h{:.2f}V{:.1f}z' fill='{}'>{}</path>\n", x,
        axis.at(1), axis.at(bar.speedup), step > 3 ? step * 0.85 : step, axis.at(1),
        bar.speedup > 1 ? colour_of(0) : kLossColour, svg::tooltip(bar.tooltip));
    x += step;
  }
  const Section& section = *group.section;
  const auto letters = static_cast<std::size_t>((width + kGap) / 5.4);
  const std::string name = section.suite.substr(section.suite.rfind('/') + 1);
  drawn += svg::line(left, kOverviewBottom, width, 0, kBaseStroke);
  drawn += svg::label(middle, kOverviewBottom + 16,
                      fmt::format("{:.2f}×", section.standings.back().speedup.value),
                      "text-anchor='middle' font-size='13' font-weight='bold'");
  double y = kOverviewBottom + 30;
  drawn += svg::label(middle, y, abridged(name, letters * 4 / 5), kCentred);
  for (const std::string& note : notes_of(section)) {
    y += kLineHeight;
    drawn += svg::label(middle, y, abridged(note, letters),
                        "text-anchor='middle' font-size='9' fill='#555'");
  }
  return drawn;
}

}  // namespace

std::string overview_chart(const std::vector<Section>& sections, std::string_view machine) {
  std::vector<Group> groups;
  std::vector<double> values{1};
  std::size_t most_notes = 3;
  for (const Section& section : sections) {
    if (section.standings.empty()) continue;
    const Group& group = groups.emplace_back(Group{&section, bars_of(section)});
    for (const Bar& bar : group.bars) values.push_back(bar.speedup);
    most_notes = std::max(most_notes, notes_of(section).size());
  }
  if (groups.empty()) return "";

  const Axis axis = Axis::logarithmic(values, kOverviewBottom, kOverviewTop);
  const auto wins = std::ranges::count_if(values, [](double value) { return value > 1; });
  std::string drawn = svg::label(
      kOverviewLeft, 20,
      fmt::format("tilemul's speed-up over the best peer of each case: faster in {} of {}", wins,
                  count_of(values.size() - 1, "case")),
      "font-size='14' font-weight='bold'");
  drawn +=
      svg::label(kOverviewLeft, 38,
                 fmt::format("{}. A bar for each case, losses in orange; geometric means below.",
                             abridged(machine, 72)),
                 "fill='#555'");
  // Many groups widen the picture, so that each has room for its notes.
  const double width =
      std::max(kChartWidth - kOverviewLeft - kGap, 80.0 * static_cast<double>(groups.size()));
  drawn += axis.rows(kOverviewLeft, kOverviewLeft + width, Axis::kTimes);
  const double step = width / static_cast<double>(groups.size());
  const double gap = std::min(kGap, step / 4);
  double left = kOverviewLeft + gap / 2;
  for (const Group& group : groups) {
    drawn += draw_group(group, axis, left, step - gap);
    left += step;
  }
  return svg::picture(kOverviewLeft + width + kGap,
                      kOverviewBottom + 45 + kLineHeight * static_cast<double>(most_notes), drawn);
}

}  // namespace tilemul::bench
