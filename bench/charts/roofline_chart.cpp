#include <fmt/core.h>

#include <algorithm>

#include "bench/charts/axis.hpp"
#include "bench/charts/drawing.hpp"
#include "bench/charts/report_charts.hpp"
#include "bench/charts/svg.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

constexpr double kRooflineLeft = 60;
constexpr double kRooflineRight = kChartWidth - 20;
constexpr double kRooflineTop = 46;
constexpr double kRooflineBottom = 350;

// Rates and ceilings are in billions per second.
struct Point {
  double intensity = 0;
  double rate = 0;
  double peak = 0;
  double bandwidth = 0;
  std::size_t contender = 0;
  std::string tooltip;
};

std::vector<Point> points_of(const Section& section) {
  std::vector<Point> points;
  for (const CaseResult& result : section.results) {
    const double operations = flops_of(result.problem);
    const auto bytes = static_cast<double>(operand_bytes(result.problem));
    if (std::min({operations, bytes, result.peak_flops, result.peak_bandwidth}) <= 0) continue;
    for (const Outcome& outcome : result.outcomes) {
      if (outcome.seconds.empty()) continue;
      const double rate = operations / median(outcome.seconds);
      points.push_back(
          {operations / bytes, rate / 1e9, result.peak_flops / 1e9, result.peak_bandwidth / 1e9,
           &outcome == &result.own() ? 0 : contender_number(section.peers, outcome.name),
           fmt::format("{}, {}: {} at {:.1f} operations per byte", result.problem.name,
                       outcome.name, format_rate(rate, "OP"), operations / bytes)});
    }
  }
  // tilemul's marks go on top.
  std::ranges::sort(points, std::ranges::greater{}, &Point::contender);
  return points;
}

std::string roof(const Axis& across, const Axis& up, double peak, double bandwidth, bool highest) {
  const char* stroke = highest ? "stroke='#444'" : "stroke='#444' stroke-dasharray='5 4'";
  std::string drawn = fmt::format("<polyline fill='none' {} points='", stroke);
  for (const double corner : {up.low() / bandwidth, peak / bandwidth, across.high()}) {
    const double intensity = std::clamp(corner, across.low(), across.high());
    drawn += fmt::format("{:.1f},{:.1f} ", across.at(intensity),
                         up.at(std::min(peak, intensity * bandwidth)));
  }
  const double x = highest ? kRooflineLeft - 4 : kChartWidth / 2;
  return drawn + "'/>\n" + svg::line(x, 30, 22, 0, stroke) +
         svg::label(x + 28, 34,
                    fmt::format("{} ceilings of any case: {}, {}", highest ? "highest" : "lowest",
                                format_rate(peak * 1e9, "OP"), format_rate(bandwidth * 1e9, "B")));
}

}  // namespace

std::string roofline_chart(const Section& section) {
  const std::vector<Point> points = points_of(section);
  if (points.empty()) return "";
  const auto [least_peak, most_peak] = std::ranges::minmax(points, {}, &Point::peak);
  const auto [slowest, fastest] = std::ranges::minmax(points, {}, &Point::bandwidth);

  // The axes reach both sides of the ridge, so that a roof shows its slope and its flat.
  const double ridge = most_peak.peak / fastest.bandwidth;
  std::vector<double> intensities{ridge / 2, ridge * 2};
  std::vector<double> rates{most_peak.peak, least_peak.peak / 2};
  for (const Point& point : points) {
    intensities.push_back(point.intensity);
    rates.push_back(point.rate);
  }
  const Axis across = Axis::logarithmic(intensities, kRooflineLeft, kRooflineRight);
  const Axis up = Axis::logarithmic(rates, kRooflineBottom, kRooflineTop);

  std::string drawn = legend(section.peers, true);
  drawn += across.columns(kRooflineTop, kRooflineBottom) + up.rows(kRooflineLeft, kRooflineRight);
  drawn += svg::label((kRooflineLeft + kRooflineRight) / 2, kRooflineBottom + 32,
                      "operations per byte of the operands", kCentred);
  drawn += upright_title(14, (kRooflineTop + kRooflineBottom) / 2, "G operations/s");
  drawn += roof(across, up, most_peak.peak, fastest.bandwidth, true);
  drawn += roof(across, up, least_peak.peak, slowest.bandwidth, false);
  for (const Point& point : points)
    drawn += mark(across.at(point.intensity), up.at(point.rate), point.contender, point.tooltip);
  return svg::picture(kChartWidth, kRooflineBottom + 42, drawn);
}

}  // namespace tilemul::bench
