#include "bench/charts/drawing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bench/charts/svg.hpp"

namespace tilemul::bench {
namespace {

// Okabe and Ito's palette, which colour-blind readers can tell apart. The shapes differ too.
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#000000", "#56b4e9"};
constexpr std::array kShapes{"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-3.5-3.5h7v7h-7z",
                             "m0-4.5l4.5 8h-9z", "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
                             "m0 4.5l4.5-8h-9z"};

std::string symbol(double x, double y, std::size_t contender, std::string_view role,
                   std::string_view tooltip) {
  return fmt::format(
      "<path class='{}' d='M{:.1f} {:.1f}{}' fill='{}' fill-opacity='.85'>{}</path>\n", role, x, y,
      kShapes.at(contender % kShapes.size()), colour_of(contender), svg::tooltip(tooltip));
}

}  // namespace

std::size_t contender_number(const std::vector<std::string>& peers, const std::string& peer) {
  return static_cast<std::size_t>(std::ranges::find(peers, peer) - peers.begin()) + 1;
}

const char* colour_of(std::size_t series) {
  return kColours.at(series % kColours.size());
}

std::string mark(double x, double y, std::size_t contender, std::string_view tooltip) {
  return symbol(x, y, contender, "mark", tooltip);
}

std::string legend(const std::vector<std::string>& peers, bool with_tilemul) {
  const double step = std::min(130.0, (kChartWidth - 60) / static_cast<double>(peers.size() + 1));
  std::string drawn;
  double x = 60;
  for (std::size_t contender = with_tilemul ? 0 : 1; contender <= peers.size(); ++contender) {
    const std::string name = contender == 0 ? "tilemul" : peers[contender - 1];
    drawn += symbol(x, 12, contender, "key", name);
    drawn += svg::label(x + 9, 16, abridged(name, static_cast<std::size_t>(step / 7.5)));
    x += step;
  }
  return drawn;
}

std::string abridged(std::string_view text, std::size_t most) {
  std::vector<std::size_t> starts;  // of the UTF-8 characters
  for (std::size_t at = 0; at < text.size(); ++at) {
    if ((text[at] & 0xC0) != 0x80) starts.push_back(at);
  }
  most = std::max<std::size_t>(most, 3);
  if (starts.size() <= most) return std::string(text);
  const std::size_t kept = (most - 1) / 2;
  return fmt::format("{}…{}", text.substr(0, starts[kept]),
                     text.substr(starts[starts.size() - kept]));
}

}  // namespace tilemul::bench
