#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "bench/charts/report_charts.hpp"
#include "bench/commands/commands.hpp"
#include "bench/errors.hpp"
#include "bench/files/disk.hpp"
#include "bench/output/text.hpp"
#include "bench/records/folder.hpp"
#include "bench/report/page.hpp"

namespace tilemul::bench {
namespace {

namespace fs = std::filesystem;

void check_replaceable(const std::string& path) {
  std::error_code ignored;  // writing names the cause
  if (!fs::exists(path, ignored)) return;
  std::array<char, 128> start{};
  if (fs::is_regular_file(path, ignored)) std::ifstream(path).read(start.data(), start.size());
  if (std::string_view(start.data(), start.size()).find(kGeneratorMarker) == std::string::npos) {
    fail("{}: it exists, and `tilemul report` did not write it. Remove it, or name another file",
         path);
  }
}

void save(const std::string& path, std::string_view text) {
  write_atomically(path, text);
  fmt::print("{}\n", printable(path));
}

}  // namespace

int run_report(const ReportOptions& options) {
  const std::vector<SavedCase> cases = saved_cases(RecordSet::load(options.folder).records());
  if (cases.empty()) fail("{}: it holds no results of `tilemul bench --out`", options.folder);
  if (!fs::is_directory(options.folder)) fail("{}: it is not a folder", options.folder);
  const std::vector<Section> sections = sections_of(cases);
  const std::string page =
      options.page.empty() ? (fs::path(options.folder) / "report.html").string() : options.page;
  check_replaceable(page);

  if (!options.chart.empty()) {
    if (fs::absolute(page).lexically_normal() == fs::absolute(options.chart).lexically_normal()) {
      fail("{}: the page and the chart need a file each", page);
    }
    const std::string chart = overview_chart(sections, machine_caption(cases));
    if (chart.empty()) {
      fail(
          "--chart shows speed-ups, and no peer finished a scored case in {}. Run `tilemul bench` "
          "with --peers",
          options.folder);
    }
    check_replaceable(options.chart);
    save(options.chart, std::string(kGeneratorMarker) + chart);
  }
  save(page, report_page(cases, sections, skipped_entries(options.folder)));
  return 0;
}

}  // namespace tilemul::bench
