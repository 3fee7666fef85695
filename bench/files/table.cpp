#include "bench/files/table.hpp"

#include <csv.h>

#include <algorithm>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxTitleLines = 1000;
constexpr std::size_t kMaxRows = 400'000;
constexpr std::size_t kMaxColumns = 16384;  // as many as a spreadsheet has

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNone;
}

bool groups_thousands(const std::vector<std::string>& groups) {
  const auto is_three_digits = [](const std::string& g) { return g.size() == 3 && is_digits(g); };
  return groups.size() > 1 && is_digits(groups[0]) && groups[0].size() <= 3 &&
         groups[0][0] != '0' && std::all_of(groups.begin() + 1, groups.end(), is_three_digits);
}

struct Parsed {
  std::vector<std::string> cells;
  std::size_t length = 0;
  bool has_ended = false;
  bool is_valid = true;
  bool is_unclosed = false;
};

// The first row. It is given to the parser line by line, since a cell in quotes may have several.
Parsed parse_row(std::string_view text, char separator, char quote) {
  const auto add_cell = [](void* cell, std::size_t size, void* parsed) {
    std::vector<std::string>& cells = static_cast<Parsed*>(parsed)->cells;
    if (cells.size() <= kMaxColumns)
      cells.emplace_back(trim({static_cast<const char*>(cell), size}));
  };
  const auto end_row = [](int /*last*/, void* parsed) {
    static_cast<Parsed*>(parsed)->has_ended = true;
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser, separator);
  csv_set_quote(&parser, quote);
  Parsed parsed;
  while (parsed.is_valid && !parsed.has_ended && parsed.length < text.size()) {
    const std::size_t end = std::min(text.find('\n', parsed.length), text.size() - 1) + 1;
    const std::size_t size = end - parsed.length;
    parsed.is_valid =
        csv_parse(&parser, &text[parsed.length], size, add_cell, end_row, &parsed) == size;
    parsed.length = end;
  }
  parsed.is_unclosed = parsed.is_valid && csv_fini(&parser, add_cell, end_row, &parsed) != 0;
  csv_free(&parser);
  return parsed;
}

bool holds_nothing(const TableRow& row) {
  const auto is_rule = [](const std::string& cell) {
    return cell.find_first_not_of("-=:+") == kNone;
  };
  return std::all_of(row.cells.begin(), row.cells.end(), is_rule);
}

}  // namespace

std::optional<Table> Table::find(std::string_view text,
                                 const std::function<bool(const TableRow&)>& starts,
                                 const std::function<bool(Table)>& confirms) {
  std::string_view top = text.substr(0, kMaxTitleBytes);
  for (std::size_t line = 1; !top.empty() && line <= kMaxTitleLines; ++line) {
    const std::string_view first = top.substr(0, top.find('\n'));
    for (const char separator : {',', ';', '\t', '|', ' '}) {
      if (!starts(Table(first, separator, line).read_row())) continue;
      if (!confirms || confirms(Table(top, separator, line))) return Table(text, separator, line);
    }
    const std::size_t length = std::min(first.size() + 1, top.size());
    top.remove_prefix(length);
    text.remove_prefix(length);
  }
  return std::nullopt;
}

TableRow Table::read_row() {
  TableRow row{{}, line_};
  Parsed parsed = parse_row(rest_, separator_, '"');
  // A quote that does not enclose a whole cell is part of its text.
  if (!parsed.is_valid && !parsed.is_unclosed) parsed = parse_row(rest_, separator_, '\0');
  unclosed_quote_ = parsed.is_unclosed;
  line_ += static_cast<std::size_t>(std::ranges::count(rest_.substr(0, parsed.length), '\n'));
  rest_.remove_prefix(parsed.length);
  row.cells = std::move(parsed.cells);
  if (separator_ == ' ') std::erase(row.cells, "");
  while (!row.cells.empty() && row.cells.size() <= kMaxColumns && row.cells.back().empty()) {
    row.cells.pop_back();
  }
  return row;
}

std::optional<TableRow> Table::next() {
  while (!rest_.empty()) {
    // A spreadsheet may save a million rows of nothing but separators.
    const auto is_filler = [&](char c) { return c == separator_ || c == ' '; };
    const auto* const first = std::find_if_not(rest_.begin(), rest_.end(), is_filler);
    if (first == rest_.end() || *first == '\n' || rest_.starts_with("```")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size() - 1) + 1);
      ++line_;
      continue;
    }
    if (++rows_ > kMaxRows) fail_at(line_, "there are more than {} rows", kMaxRows);
    TableRow row = read_row();
    if (unclosed_quote_) fail_at(row.line, "a quote is never closed");
    if (row.cells.size() > kMaxColumns) fail_at(row.line, "more than {} columns", kMaxColumns);
    if (!holds_nothing(row)) return row;
  }
  return std::nullopt;
}

std::string Table::plain_number(const std::string& cell) const {
  if (cell.empty() || cell.size() > 40) return cell;
  // Where semicolons separate, a comma is the decimal mark.
  for (const char mark : {' ', '\'', '_', separator_ == ';' ? ' ' : ','}) {
    if (!groups_thousands(split(cell, mark))) continue;
    std::string digits = cell;
    std::erase(digits, mark);
    return digits;
  }
  const std::vector<std::string> parts = split(cell, ',');
  const bool decimal_comma =
      separator_ != ',' && parts.size() == 2 && !groups_thousands(parts) && is_digits(parts[1]);
  return decimal_comma ? parts[0] + "." + parts[1] : cell;
}

}  // namespace tilemul::bench
