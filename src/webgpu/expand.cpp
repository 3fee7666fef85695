#include "webgpu/expand.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace tilemul::webgpu {
namespace {

using Lines = std::span<const std::string_view>;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

// A name is the lower-case letters after its $.
std::string substitute(std::string_view line, const Names& names) {
  std::string text;
  for (std::size_t sign = line.find('$'); sign != std::string_view::npos; sign = line.find('$')) {
    const std::size_t end =
        std::min(line.find_first_not_of("abcdefghijklmnopqrstuvwxyz", sign + 1), line.size());
    text.append(line.substr(0, sign))
        .append(names.at(std::string(line.substr(sign + 1, end - sign - 1))));
    line.remove_prefix(end);
  }
  return text.append(line);
}

// Up to the #else or #end that closes these lines.
Lines body_of(Lines lines) {
  int depth = 0;
  const auto close = std::ranges::find_if(lines, [&](std::string_view line) {
    if (line == "#else") return depth == 0;
    if (line.starts_with('#')) depth += line == "#end" ? -1 : 1;
    return depth < 0;
  });
  return {lines.begin(), close};
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the directives nest
void expand_into(std::string& text, Lines lines, const Constants& constants, Names names) {
  while (!lines.empty()) {
    const std::string line = substitute(lines[0], names);
    lines = lines.subspan(1);
    if (!line.starts_with('#')) {
      text.append(line).push_back('\n');
      continue;
    }
    const Lines body = body_of(lines);
    lines = lines.subspan(body.size());
    const Lines otherwise = lines[0] == "#else" ? body_of(lines.subspan(1)) : Lines();
    lines = lines.subspan(lines[0] == "#else" ? otherwise.size() + 2 : 1);

    const std::vector<std::string_view> words = split(line, ' ');
    if (words[0] == "#if") {
      const bool is_negated = words[1].starts_with('!');
      const bool is_set = constants.at(std::string(words[1].substr(is_negated ? 1 : 0))) != 0;
      expand_into(text, is_set != is_negated ? body : otherwise, constants, names);
      continue;
    }
    const bool counts = words[0] == "#unroll";
    const int turns =
        counts ? constants.at(std::string(words[2])) : static_cast<int>(words.size()) - 2;
    for (int turn = 0; turn < turns; ++turn) {
      names[std::string(words[1])] = counts ? std::to_string(turn) : std::string(words[turn + 2]);
      expand_into(text, body, constants, names);
    }
  }
}

}  // namespace

std::string expand(std::string_view text, const Constants& constants, const Names& names) {
  std::string expanded;
  expand_into(expanded, split(text, '\n'), constants, names);
  return expanded;
}

}  // namespace tilemul::webgpu
