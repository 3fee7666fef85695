#include "bench/charts/sweep_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "bench/charts/axis.hpp"
#include "bench/charts/drawing.hpp"
#include "bench/charts/svg.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMostColumns = 3;
constexpr double kHeaderHeight = 84;
constexpr double kLeastWidth = 760;  // for the header
constexpr double kCellWidth = 520;
constexpr double kCellHeight = 250;

// The area inside a panel's axes.
constexpr double kPanelLeft = 52;
constexpr double kPanelTop = 30;
constexpr double kPanelWidth = 448;
constexpr double kPanelHeight = 180;

using svg::label;
using svg::line;
using Panel = std::vector<const SweptSeries*>;

std::string ring(double x, double y, std::string_view colour, std::string_view tooltip) {
  return fmt::format(
      "<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}' stroke='black' stroke-width='1.3'>"
      "{}</circle>\n",
      x, y, colour, svg::tooltip(tooltip));
}

double gigaflops(const SweptSeries& result, std::size_t point) {
  const GemmSize size = result.series.at(point);
  return 2e-9 * static_cast<double>(size.m * size.n * size.k) / result.survey.seconds.at(point);
}

// Sizes are evenly spaced whatever their values, so that 2^p - 1, 2^p and 2^p + 1 stay apart.
double x_of(const Series& series, std::size_t point) {
  return kPanelWidth * (static_cast<double>(point) + 0.5) /
         static_cast<double>(series.sizes.size());
}

std::string size_ticks(const Series& series) {
  std::string svg;
  for (std::size_t point = 0; point < series.sizes.size(); ++point) {
    const auto size = static_cast<std::uint64_t>(series.sizes[point]);
    if (series.axis == SweptAxis::m ? size % 8 != 0 : !std::has_single_bit(size)) continue;
    svg += grid_column(x_of(series, point), 0, kPanelHeight, std::to_string(size));
  }
  return svg + label(kPanelWidth / 2, kPanelHeight + 30, name_of(series.axis), kCentred);
}

std::string curve(const SweptSeries& result, const Axis& rates) {
  const Series& series = result.series;
  const auto y_of = [&](std::size_t at) { return rates.at(gigaflops(result, at)); };
  const char* colour = colour_of(static_cast<std::size_t>(series.arrangement));
  std::string svg =
      fmt::format("<polyline fill='none' stroke='{}' stroke-width='1.4' points='", colour);
  for (std::size_t point = 0; point < series.sizes.size(); ++point) {
    svg += fmt::format("{:.1f},{:.1f} ", x_of(series, point), y_of(point));
  }
  svg += "'/>\n";
  for (const Cliff& cliff : result.survey.cliffs) {
    svg += ring(
        x_of(series, cliff.smaller), y_of(cliff.smaller), colour,
        fmt::format("{}: {} takes {:.2f} times as long as {}", series.name(),
                    series.sizes[cliff.smaller], cliff.ratio.value, series.sizes[cliff.larger]));
  }
  return svg;
}

std::string draw(const Panel& panel) {
  double highest = 0;
  for (const SweptSeries* result : panel) {
    for (std::size_t point = 0; point < result->series.sizes.size(); ++point) {
      highest = std::max(highest, gigaflops(*result, point));
    }
  }
  const Axis rates = Axis::from_zero(highest, kPanelHeight, 0);
  const Series& first = panel.front()->series;
  std::string svg = label(0, -9, fmt::format("{} {}", name_of(first.type), first.shape()),
                          "font-size='13' font-weight='bold'");
  svg += size_ticks(first);
  svg += rates.rows(0, kPanelWidth) + upright_title(-36, kPanelHeight / 2, "GFLOP/s");
  for (const SweptSeries* result : panel) svg += curve(*result, rates);
  return svg;
}

std::string header(std::string_view conditions) {
  std::string svg = label(kPanelLeft, 26, "tilemul sweep", "font-size='17' font-weight='bold'") +
                    label(kPanelLeft, 46, conditions);
  double x = kPanelLeft;
  for (const Arrangement arrangement : kArrangements) {
    svg += line(x, 64, 20, 0,
                fmt::format("stroke='{}' stroke-width='3'",
                            colour_of(static_cast<std::size_t>(arrangement))));
    svg += label(x + 25, 68, name_of(arrangement));
    x += 84;
  }
  return svg + ring(x + 10, 64, "white", "a cliff") +
         label(x + 20, 68, "a cliff: over 10% slower than a larger product");
}

std::vector<Panel> panels_of(const std::vector<SweptSeries>& results) {
  std::vector<Panel> panels;
  for (const SweptSeries& result : results) {
    const auto belongs = [&](const Panel& panel) {
      const Series& first = panel.front()->series;
      return first.type == result.series.type && first.shape() == result.series.shape();
    };
    const auto found = std::find_if(panels.begin(), panels.end(), belongs);
    (found == panels.end() ? panels.emplace_back() : *found).push_back(&result);
  }
  return panels;
}

}  // namespace

std::string sweep_plot(const std::vector<SweptSeries>& results, std::string_view conditions) {
  const std::vector<Panel> panels = panels_of(results);
  const std::size_t columns = std::clamp<std::size_t>(panels.size(), 1, kMostColumns);
  const std::size_t rows = (panels.size() + columns - 1) / columns;
  std::string svg = header(conditions);
  for (std::size_t index = 0; index < panels.size(); ++index) {
    const std::size_t row = index / columns;
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n",
                       kPanelLeft + kCellWidth * static_cast<double>(index % columns),
                       kHeaderHeight + kPanelTop + kCellHeight * static_cast<double>(row),
                       draw(panels[index]));
  }
  return svg::picture(std::max(kLeastWidth, kCellWidth * static_cast<double>(columns)),
                      kHeaderHeight + kCellHeight * static_cast<double>(rows), svg);
}

}  // namespace tilemul::bench
