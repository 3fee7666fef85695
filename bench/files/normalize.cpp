#include "bench/files/normalize.hpp"

#include <unicode/regex.h>
#include <unicode/ucnv.h>

#include <algorithm>
#include <initializer_list>

#include "bench/errors.hpp"

namespace tilemul::bench {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSpace = " \t\n\r";
constexpr std::size_t kMaxLines = 4'000'000;

bool is_joiner(char letter) {
  return letter == '_' || letter == '-' || letter == ' ' || letter == '\t';
}

char to_lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// UTF-8, unless a byte-order mark says otherwise.
icu::UnicodeString decode(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const auto size = static_cast<std::int32_t>(bytes.size());
  return {bytes.data(), size, ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status)};
}

struct Replacement {
  const char* pattern;
  const char* by;
};

std::string with_replacements(icu::UnicodeString text,
                              std::initializer_list<Replacement> replacements) {
  UErrorCode status = U_ZERO_ERROR;
  for (const auto& [pattern, by] : replacements) {
    icu::RegexMatcher matcher(pattern, UREGEX_MULTILINE | UREGEX_UNIX_LINES, status);
    text = matcher.reset(text).replaceAll(by, status);
  }
  if (U_FAILURE(status) != 0) fail("the text cannot be read: {}", u_errorName(status));
  std::string utf8;
  return text.toUTF8String(utf8);
}

// Titles such as "[draft] shapes" start with a bracket too, so what follows it must fit.
bool starts_document(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  const std::size_t next = text.find_first_not_of(kSpace, 1);
  if (next == kNone || text.front() == '{') return true;
  return text.substr(1, next).find('\n') != kNone || "{[]\"/"sv.find(text[next]) != kNone;
}

std::size_t find_document(std::string_view text) {
  std::size_t start = text.find_first_not_of(kSpace);
  while (start != kNone && !starts_document(text.substr(start))) {
    start = text.find_first_not_of(kSpace, text.find('\n', start));
  }
  return start;
}

}  // namespace

std::string normalize_text(std::string_view bytes) {
  std::string text = with_replacements(
      decode(bytes),
      {// A terminal's colour codes, and marks that also turn up inside files that were joined.
       {R"(\e\[[0-9;]*m|[\uFEFF\u200B])", ""},
       {R"([\u00A0\u202F])", " "},
       {R"(\r\n?)", "\n"},
       {R"(^[ \t]*+\|(?:(.*)\|)?[ \t]*+$)", "$1"}});
  if (text.find('\0') != kNone)
    fail("this is not text in UTF-8, or in UTF-16 with a byte-order mark");
  if (static_cast<std::size_t>(std::ranges::count(text, '\n')) > kMaxLines)
    fail("there are more than {} lines", kMaxLines);
  return text;
}

// The parser passes over comments that start with a slash. Strings come first in each pattern, so
// that what is inside them stays.
std::optional<std::string> extract_json(std::string_view text) {
  const std::size_t start = find_document(text);
  if (start == kNone) return std::nullopt;
  return std::string(std::ranges::count(text.substr(0, start), '\n'), '\n') +
         with_replacements(
             decode(text.substr(start)),
             {{R"(("(?:[^"\\\n]++|\\.)*+"|“[^“”\n]*+”|/\*(?s:.*?)\*/)|(?://|#|```).*)", "$1"},
              // Python writes NaN and Infinity without the quotes that JSON needs.
              {R"re("((?:[^"\\\n]++|\\.)*+)"|“([^“”\n]*+)”|(NaN|-?Infinity))re", R"("$1$2$3")"},
              {R"(("(?:[^"\\\n]++|\\.)*+")|,(?=(?:\s|(?>/\*(?s:.*?)\*/))*+[\]}]))", "$1"}});
}

std::string_view trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == kNone) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string fold(std::string_view word) {
  std::string folded = lower_case(trim(word));
  std::erase_if(folded, is_joiner);
  return folded;
}

bool same_word(std::string_view x, std::string_view y) {
  for (;; x.remove_prefix(1), y.remove_prefix(1)) {
    while (!x.empty() && is_joiner(x.front())) x.remove_prefix(1);
    while (!y.empty() && is_joiner(y.front())) y.remove_prefix(1);
    if (x.empty() || y.empty()) return x.empty() && y.empty();
    if (to_lower(x.front()) != to_lower(y.front())) return false;
  }
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = to_lower(letter);
  return lower;
}

std::string shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  std::size_t kept = limit - 3;
  while (kept > 0 && (text[kept] & 0xC0) == 0x80) --kept;  // not in the middle of a character
  return std::string(text.substr(0, kept)) + "...";
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != &parts.front()) text += separator;
    text += part;
  }
  return text;
}

}  // namespace tilemul::bench
