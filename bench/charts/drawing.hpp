// What all charts have in common: their colours and marks.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tilemul::bench {

inline constexpr double kChartWidth = 880;
inline constexpr const char* kGridStroke = "stroke='#e6e6e6'";
inline constexpr const char* kBaseStroke = "stroke='#666'";
inline constexpr const char* kCentred = "text-anchor='middle'";
inline constexpr const char* kRightAligned = "text-anchor='end'";
inline constexpr const char* kLossColour = "#d55e00";

// Contender 0 is tilemul, and the section's peers follow.
std::size_t contender_number(const std::vector<std::string>& peers, const std::string& peer);
const char* colour_of(std::size_t series);
std::string mark(double x, double y, std::size_t contender, std::string_view tooltip);
std::string legend(const std::vector<std::string>& peers, bool with_tilemul);

// Without its middle if it has over `most` characters, since names tend to differ at their ends.
std::string abridged(std::string_view text, std::size_t most);

}  // namespace tilemul::bench
