// The rows of CSV, whichever separator it was saved with.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilemul::bench {

struct TableRow {
  std::vector<std::string> cells;  // trimmed and unquoted, up to the last that is not empty
  std::size_t line = 0;
};

// How far into a file its titles may reach.
inline constexpr std::size_t kMaxTitleBytes = std::size_t{1} << 20;

class Table {
 public:
  // The table that starts at the first line which `starts` accepts, when split at commas,
  // semicolons, tabs, bars or spaces. The lines above are titles. `text` must outlive it.
  // `confirms` gets a copy of each such table, and may turn it down.
  static std::optional<Table> find(std::string_view text,
                                   const std::function<bool(const TableRow&)>& starts,
                                   const std::function<bool(Table)>& confirms = {});

  // Passes over empty rows, rules and code fences. Throws InputError.
  std::optional<TableRow> next();

  // A cell without the grouping or the decimal comma that a spreadsheet may have given a number.
  // Any other cell, and one that could be either, stays as it is.
  std::string plain_number(const std::string& cell) const;

 private:
  Table(std::string_view text, char separator, std::size_t line)
      : rest_(text), separator_(separator), line_(line) {}

  TableRow read_row();

  std::string_view rest_;
  char separator_;
  std::size_t line_;
  std::size_t rows_ = 0;
  bool unclosed_quote_ = false;
};

}  // namespace tilemul::bench
