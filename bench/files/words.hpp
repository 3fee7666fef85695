// Text that is read as a shell would read it: logs of command lines, and benchdnn's files.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilemul::bench {

struct Word {
  std::string text;  // without its quotes
  std::size_t line = 0;
};

class WordLines {
 public:
  // What the indent of a joined line does. In a shell it ends the word, and benchdnn drops it.
  enum class Indent { separates, is_dropped };

  explicit WordLines(std::string_view text, std::size_t first_line = 1,
                     Indent indent = Indent::separates)
      : rest_(text), line_(first_line), indent_(indent) {}

  // The next line that has words. A backslash at the end joins the next line to it, # starts a
  // comment, and a comma or semicolon at the end of a word is dropped.
  std::optional<std::vector<Word>> next();

 private:
  std::size_t continuation_length() const;
  bool skip_to_rest_of_list();
  Word read_word();

  std::string_view rest_;
  std::size_t line_;
  Indent indent_;
};

}  // namespace tilemul::bench
