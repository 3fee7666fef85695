// The one place that undoes what editors, browsers and hands do to a file. Each step keeps every
// line where it was, so that errors can give the line that the user sees.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilemul::bench {

// UTF-8 with \n line ends, from UTF-8, UTF-16 or Windows-1252 with any line ends. It drops a
// byte-order mark, and the | bars round lines that were pasted from a web page.
std::string normalize_text(std::string_view bytes);

// The JSON in normalised text, without title lines, code fences, comments, trailing commas, curly
// quotes round strings or non-breaking spaces. Nothing if no line starts a JSON document.
std::optional<std::string> extract_json(std::string_view text);

std::string_view trim(std::string_view text);

// A word in lower case without spaces, hyphens or underscores, for comparing keys and keywords.
std::string fold(std::string_view word);

}  // namespace tilemul::bench
