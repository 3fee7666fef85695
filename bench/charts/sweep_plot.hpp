// A sweep as one SVG file that needs nothing else: a panel for each shape and type, and in it a
// line for each layout. It shows rates, since 10% is invisible among times that span four decades.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/sweep/cliffs.hpp"
#include "bench/sweep/series.hpp"

namespace tilemul::bench {

struct SweptSeries {
  Series series;
  Survey survey;
};

std::string sweep_plot(const std::vector<SweptSeries>& results, std::string_view conditions);

}  // namespace tilemul::bench
