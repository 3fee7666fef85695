#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>

#include "api/support.hpp"
#include "bench/commands/commands.hpp"
#include "bench/errors.hpp"
#include "bench/output/sweep_plot.hpp"
#include "bench/output/text.hpp"
#include "bench/sweep/series_products.hpp"

namespace tilemul::bench {
namespace {

void print_cliff(const Series& series, const SeriesProducts& products, const Cliff& cliff) {
  const auto side = [&](std::size_t point, double seconds) {
    return fmt::format("{} = {:<4} {:>8}  {}", name_of(series.axis), series.sizes[point],
                       format_seconds(seconds), products.kernel(point));
  };
  fmt::print("  {:.2f}  {}  over  {}\n", cliff.ratio.value,
             side(cliff.smaller, cliff.smaller_seconds), side(cliff.larger, cliff.larger_seconds));
}

SweptSeries sweep(const Context& context, const Series& series) {
  SeriesProducts products(context, series);
  const Survey result =
      survey(series.sizes.size(), [&](std::size_t point) { return products.time(point); });
  fmt::print("{}: {}\n", series.name(), count_of(result.cliffs.size(), "cliff"));
  for (const Cliff& cliff : result.cliffs) print_cliff(series, products, cliff);
  std::fflush(stdout);
  return {series, result};
}

void require_written(const std::ofstream& plot, const std::string& path) {
  if (!plot) fail("--plot: {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

int run_sweep(const SweepOptions& options) {
  const std::vector<Series> all = sweep_series(options.filter);
  Context context;
  context.set_num_threads(options.threads);
  // Opened now, so that a wrong path does not waste a sweep.
  std::ofstream plot;
  if (!options.plot.empty()) plot.open(options.plot);
  require_written(plot, options.plot);

  const std::string conditions = fmt::format(
      "tilemul {} ({}), {}, {}", version(), support::isa(context), support::cpu_info().model,
      count_of(static_cast<std::size_t>(context.num_threads()), "thread"));
  fmt::print("{}\n\n", conditions);
  std::vector<SweptSeries> results;
  std::size_t products = 0;
  std::size_t cliffs = 0;
  for (const Series& series : all) {
    results.push_back(sweep(context, series));
    products += series.sizes.size();
    cliffs += results.back().survey.cliffs.size();
  }
  fmt::print("\n{} among {} in {} series\n", count_of(cliffs, "cliff"),
             count_of(products, "product"), all.size());

  if (plot.is_open()) plot << sweep_plot(results, conditions) << std::flush;
  require_written(plot, options.plot);
  return cliffs == 0 ? 0 : kExitFailed;
}

}  // namespace tilemul::bench
