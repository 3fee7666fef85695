// From values to places on a chart, and the grid and labels that go with that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilemul::bench {

// It runs from the position `start` to `end`.
class Axis {
 public:
  // Spans `values` with a little room.
  static Axis logarithmic(const std::vector<double>& values, double start, double end);
  // From 0 to the first tick that reaches `highest`.
  static Axis from_zero(double highest, double start, double end);

  double low() const { return low_; }
  double high() const { return high_; }
  double at(double value) const;  // a value beyond an end is put at that end

  // A line at each tick, with its label. `unit` follows each number, and if it is kTimes the line
  // at 1 stands out.
  static constexpr std::string_view kTimes = "×";
  std::string rows(double left, double right, std::string_view unit = "") const;
  std::string columns(double top, double bottom, std::string_view unit = "") const;

 private:
  double low_ = 0;  // 0 unless it is logarithmic
  double high_ = 0;
  double start_ = 0;
  double end_ = 0;
  std::vector<double> ticks_;
};

// One upright line of a grid, labelled below.
std::string grid_column(double x, double top, double bottom, std::string_view label,
                        bool stands_out = false);

std::string upright_title(double x, double y, std::string_view text);

}  // namespace tilemul::bench
