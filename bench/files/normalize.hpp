// The one place that undoes what editors, browsers and hands do to a file. Each step keeps every
// line where it was, so that errors can give the line that the user sees.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilemul::bench {

inline constexpr std::size_t kNone = std::string_view::npos;

// UTF-8 with \n line ends and plain spaces, from UTF-8 or marked UTF-16 with any line ends. Other
// bytes become U+FFFD. It drops byte-order marks, and the | bars round lines that were pasted from
// a web page.
std::string normalize_text(std::string_view bytes);

// The JSON in normalised text, without title lines, code fences, trailing commas or curly
// quotes round strings. Nothing if no line starts a JSON document.
std::optional<std::string> extract_json(std::string_view text);

std::string_view trim(std::string_view text);

// A word in lower case without spaces, hyphens or underscores, for comparing keys and keywords.
std::string fold(std::string_view word);
bool same_word(std::string_view x, std::string_view y);  // fold(x) == fold(y), without the copies
std::string lower_case(std::string_view text);

// At most `limit` bytes, of which the last three are dots if anything was cut.
std::string shorten(std::string_view text, std::size_t limit);

std::vector<std::string> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

}  // namespace tilemul::bench
