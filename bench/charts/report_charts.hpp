// The report's charts, as SVG. Each is empty if there is nothing to draw.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/report/section.hpp"

namespace tilemul::bench {

// A bar for each scored case: its speed-up over its best peer.
std::string overview_chart(const std::vector<Section>& sections, std::string_view machine);

// A row for each case, with a mark for each peer.
std::string speedup_chart(const Section& section);

std::string roofline_chart(const Section& section);

}  // namespace tilemul::bench
