#include "bench/charts/axis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "bench/charts/drawing.hpp"
#include "bench/charts/svg.hpp"

namespace tilemul::bench {

Axis Axis::logarithmic(const std::vector<double>& values, double start, double end) {
  Axis axis;
  axis.low_ = std::clamp(std::ranges::min(values), 1e-12, 1e12) / 1.15;
  axis.high_ = std::clamp(std::ranges::max(values), 1e-12, 1e12) * 1.15;
  axis.start_ = start;
  axis.end_ = end;
  const double span = axis.high_ / axis.low_;
  std::vector<double> factors{1};
  if (span < 3000) factors = {1, 2, 5};
  if (span < 20) factors = {1, 1.5, 2, 3, 5, 7};
  if (span < 3) factors = {1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9};
  for (int power = -12; power <= 12; ++power) {
    for (const double factor : factors) {
      const double value = factor * std::pow(10, power);
      if (value >= axis.low_ && value <= axis.high_) axis.ticks_.push_back(value);
    }
  }
  return axis;
}

Axis Axis::from_zero(double highest, double start, double end) {
  // 1, 2 or 5 times a power of ten, of which at most six reach the top.
  const double decade = std::pow(10, std::floor(std::log10(highest / 6)));
  double step = 10 * decade;
  for (const double factor : {5, 2, 1}) {
    if (6 * factor * decade >= highest) step = factor * decade;
  }
  Axis axis;
  axis.start_ = start;
  axis.end_ = end;
  for (int tick = 0; tick <= std::ceil(highest / step); ++tick) axis.ticks_.push_back(tick * step);
  axis.high_ = axis.ticks_.back();
  return axis;
}

double Axis::at(double value) const {
  value = std::clamp(value, low_, high_);
  return std::lerp(start_, end_,
                   low_ > 0 ? std::log(value / low_) / std::log(high_ / low_) : value / high_);
}

std::string Axis::rows(double left, double right, std::string_view unit) const {
  std::string drawn;
  for (const double tick : ticks_) {
    const bool stands_out = tick == (unit == kTimes ? 1 : 0);
    drawn += svg::line(left, at(tick), right - left, 0, stands_out ? kBaseStroke : kGridStroke);
    drawn += svg::label(left - 6, at(tick) + 4, fmt::format("{:g}{}", tick, unit), kRightAligned);
  }
  return drawn;
}

std::string Axis::columns(double top, double bottom, std::string_view unit) const {
  std::string drawn;
  for (const double tick : ticks_) {
    drawn += grid_column(at(tick), top, bottom, fmt::format("{:g}{}", tick, unit),
                         unit == kTimes && tick == 1);
  }
  return drawn;
}

std::string grid_column(double x, double top, double bottom, std::string_view label,
                        bool stands_out) {
  return svg::line(x, top, 0, bottom - top, stands_out ? kBaseStroke : kGridStroke) +
         svg::label(x, bottom + 15, label, kCentred);
}

std::string upright_title(double x, double y, std::string_view text) {
  return svg::label(-y, x, text, "text-anchor='middle' transform='rotate(-90)'");
}

}  // namespace tilemul::bench
