// The elements that the plots share. Text is escaped; attributes are taken as they are.
#pragma once

#include <string>
#include <string_view>

namespace tilemul::bench::svg {

std::string label(double x, double y, std::string_view text, std::string_view attributes = "");
std::string line(double x, double y, double right, double down, std::string_view attributes);
std::string tooltip(std::string_view text);

// On a white background. It can be a file of its own, or part of a page.
std::string picture(double width, double height, std::string_view content);

}  // namespace tilemul::bench::svg
