#include "core/failure.hpp"

namespace tilemul::core {

void append(std::string& text, std::string_view part) {
  text += part;
}

void append(std::string& text, std::int64_t part) {
  text += std::to_string(part);
}

void append(std::string& text, List part) {
  text += '[';
  for (std::size_t i = 0; i < part.size(); ++i) {
    if (i > 0) text += ", ";
    append(text, part[i]);
  }
  text += ']';
}

}  // namespace tilemul::core
