#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>

#include "api/support.hpp"
#include "bench/charts/sweep_plot.hpp"
#include "bench/commands/commands.hpp"
#include "bench/errors.hpp"
#include "bench/output/text.hpp"
#include "bench/sweep/packing.hpp"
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

// Returns how many layers packing slows.
std::size_t sweep_packing(const Context& context, const std::vector<Case>& layers) {
  fmt::print("Speed of packed weights over unpacked, from memory\n");
  std::size_t losses = 0;
  for (const Case& layer : layers) {
    const PackingGain gain = measure_packing(context, layer);
    fmt::print("  {:<26} {:.2f}{}\n", layer.name, gain.speed.value, gain.is_loss ? "  loss" : "");
    std::fflush(stdout);
    losses += gain.is_loss ? 1 : 0;
  }
  fmt::print("\npacking slows {} of {}\n", losses, count_of(layers.size(), "layer"));
  return losses;
}

void require_written(const std::ofstream& plot, const std::string& path) {
  if (!plot) fail("--plot: {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

int run_sweep(const SweepOptions& options) {
  const std::vector<Series> all = sweep_series(options.filter);
  const std::vector<Case> layers = packing_layers(options.filter);
  if (all.empty() && layers.empty()) fail("--dtype, --layout and --axis leave nothing to time");
  if (all.empty() && !options.plot.empty()) fail("--plot: the axis packing has no plot");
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
  if (!all.empty()) {
    fmt::print("\n{} among {} in {} series\n{}", count_of(cliffs, "cliff"),
               count_of(products, "product"), all.size(), layers.empty() ? "" : "\n");
  }

  if (plot.is_open()) plot << sweep_plot(results, conditions) << std::flush;
  require_written(plot, options.plot);
  const std::size_t losses = layers.empty() ? 0 : sweep_packing(context, layers);
  return cliffs + losses == 0 ? 0 : kExitFailed;
}

}  // namespace tilemul::bench
