#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "bench/commands/commands.hpp"
#include "bench/output/results_table.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kColumns = 8;
using Row = std::array<std::string, kColumns>;

// A flag on an operand of rank 1 has no effect.
Row row_of(const Case& problem, bool csv) {
  const Geometry geometry = geometry_of(problem);
  const auto flag = [](const Input& input) {
    return input.trans && input.shape.size() > 1 ? "1" : "0";
  };
  return {csv ? csv_field(problem.name) : printable(problem.name),
          problem.b.mxfp4 ? problem.b.type_name() : problem.a.type_name(),
          std::to_string(geometry.batch),
          std::to_string(geometry.m),
          std::to_string(geometry.n),
          std::to_string(geometry.k),
          flag(problem.a),
          flag(problem.b)};
}

}  // namespace

int run_list(const std::string& source, bool csv) {
  const Workload workload = load_workload(source);
  std::vector<Row> rows{{"name", "dtype", "batch", "m", "n", "k", "trans_a", "trans_b"}};
  for (const Case& problem : workload.cases) rows.push_back(row_of(problem, csv));

  std::array<std::size_t, kColumns> widths{};
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < kColumns && !csv; ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const Row& row : rows) {
    fmt::print("{:<{}}", row[0], widths[0]);
    for (std::size_t column = 1; column < kColumns; ++column) {
      fmt::print("{}{:>{}}", csv ? "," : "  ", row[column], widths[column]);
    }
    fmt::print("\n");
  }
  std::fflush(stdout);
  fmt::print(stderr, "{}", skipped_lines(workload));
  return 0;
}

}  // namespace tilemul::bench
