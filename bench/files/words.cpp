#include "bench/files/words.hpp"

#include <algorithm>

#include "bench/errors.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxWords = 1'000'000;

// Editors curl quotes.
std::size_t quote_length(std::string_view text) {
  if (text.starts_with("\xE2\x80\x9C") || text.starts_with("\xE2\x80\x9D")) return 3;
  return text.starts_with('"') ? 1 : 0;
}

}  // namespace

std::size_t WordLines::continuation_length() const {
  if (!rest_.starts_with('\\')) return 0;
  const std::size_t end = rest_.find_first_not_of(" \t", 1);
  if (end == kNone) return rest_.size();
  if (rest_[end] != '\n') return 0;
  return indent_ == Indent::separates
             ? end + 1
             : std::min(rest_.find_first_not_of(" \t", end + 1), rest_.size());
}

// Some of benchdnn's own files have a space between a list's comma and the backslash.
bool WordLines::skip_to_rest_of_list() {
  WordLines ahead = *this;
  ahead.rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
  const std::size_t joint = ahead.continuation_length();
  if (indent_ == Indent::separates || joint == 0 || ahead.rest_.substr(joint).starts_with('-'))
    return false;
  rest_ = ahead.rest_;
  return true;
}

// A quote that is left open ends with its line.
Word WordLines::read_word() {
  Word word{"", line_};
  bool quoted = false;
  while (!rest_.empty() && rest_.front() != '\n') {
    const char letter = rest_.front();
    if (letter == ' ' && word.text.ends_with(',') && skip_to_rest_of_list()) continue;
    if (!quoted && (letter == ' ' || letter == '\t' || letter == '#')) break;
    if (const std::size_t joint = continuation_length(); joint > 0) {
      rest_.remove_prefix(joint);
      ++line_;
    } else if (const std::size_t quote = quote_length(rest_); quote > 0) {
      rest_.remove_prefix(quote);
      quoted = !quoted;
    } else {
      word.text += letter;
      rest_.remove_prefix(1);
    }
  }
  word.text.erase(word.text.find_last_not_of(",;") + 1);
  return word;
}

std::optional<std::vector<Word>> WordLines::next() {
  std::vector<Word> words;
  while (!rest_.empty()) {
    if (rest_.front() == '\n') {
      rest_.remove_prefix(1);
      ++line_;
      if (!words.empty()) break;
    } else if (rest_.front() == '#' || rest_.starts_with("```")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (rest_.front() == ' ' || rest_.front() == '\t') {
      rest_.remove_prefix(1);
    } else if (Word word = read_word(); !word.text.empty()) {
      words.push_back(std::move(word));
      if (words.size() > kMaxWords) fail_at(line_, "a line has more than {} words", kMaxWords);
    }
  }
  if (words.empty()) return std::nullopt;
  return words;
}

}  // namespace tilemul::bench
