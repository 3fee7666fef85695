#include "bench/charts/svg.hpp"

#include <fmt/core.h>

#include "bench/output/text.hpp"

namespace tilemul::bench::svg {

std::string label(double x, double y, std::string_view text, std::string_view attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
                     markup_text(text));
}

std::string line(double x, double y, double right, double down, std::string_view attributes) {
  return fmt::format("<path d='M{:.1f} {:.1f}l{:.1f} {:.1f}' {}/>\n", x, y, right, down,
                     attributes);
}

std::string tooltip(std::string_view text) {
  return "<title>" + markup_text(text) + "</title>";
}

std::string picture(double width, double height, std::string_view content) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='11' fill='#222'>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n{2}</svg>\n",
      width, height, content);
}

}  // namespace tilemul::bench::svg
