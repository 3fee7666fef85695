#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "bench/commands/commands.hpp"
#include "bench/files/normalize.hpp"
#include "bench/output/results_table.hpp"
#include "bench/output/text.hpp"

namespace tilemul::bench {

int run_list(const std::string& source, const ListDefaults& defaults, bool csv) {
  if (!defaults.dtype.empty()) check_dtype_option(defaults.dtype);
  const Workload workload = load_workload(source, defaults);
  TextRows rows{{"name"}};
  rows[0].insert(rows[0].end(), Outline::kColumns.begin(), Outline::kColumns.end());
  const bool has_repeats =
      std::ranges::any_of(workload.cases, [](const Case& problem) { return problem.calls != 1; });
  if (has_repeats) rows[0].emplace_back("calls");
  for (const Case& problem : workload.cases) {
    std::vector<std::string>& row = rows.emplace_back(outline_of(problem).cells());
    row.insert(row.begin(), csv ? csv_field(problem.name) : problem.name);
    if (has_repeats) row.push_back(std::to_string(problem.calls));
  }
  if (csv) {
    for (const std::vector<std::string>& row : rows) fmt::print("{}\n", joined(row, ","));
  } else {
    fmt::print("{}", aligned(rows, has_repeats ? "<>>>>>>>>" : "<>>>>>>>"));
  }
  std::fflush(stdout);
  fmt::print(stderr, "{}", skipped_lines(workload));
  return 0;
}

}  // namespace tilemul::bench
