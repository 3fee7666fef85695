#include "bench/sweep/packing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bench/race/race.hpp"
#include "bench/race/tilemul_product.hpp"

namespace tilemul::bench {
namespace {

constexpr std::array<std::int64_t, 5> kRows{1, 4, 16, 64, 512};
constexpr std::int64_t kColumns = 4096;
// Powers of two make panels collide in a cache, and the other depth shows the speed without that.
constexpr std::array<std::int64_t, 4> kDepths{2048, 4096, 4608, 8192};

constexpr double kLeastSpeed = 0.97;
constexpr std::size_t kFewestRounds = 6;
constexpr std::size_t kMostRounds = 24;
constexpr double kLayerTurnSeconds = 5e-3;

void add_layers(const std::string& type, GemmSize size, std::vector<Case>& layers) {
  const auto name = [&](const char* variant) {
    return fmt::format("{} {} {}x{}x{}", type, variant, size.m, size.n, size.k);
  };
  if (const WeightFormat* format = find_format(type)) {
    layers.push_back(quantized_case(name("none"), *format, size));
    layers.back().quantize_a = Quantization::none;
    layers.push_back(quantized_case(name("int8"), *format, size));
    layers.back().quantize_a = Quantization::int8;
  } else {
    layers.push_back(gemm_case(name("nk"), parse_type(type), size, false, true));
    layers.push_back(gemm_case(name("kn"), parse_type(type), size, false, false));
  }
}

double seconds_per_call(TilemulProduct& product, std::int64_t calls) {
  return product.time({.calls = calls}) / static_cast<double>(calls);
}

}  // namespace

std::vector<Case> packing_layers(const SweepFilter& filter) {
  std::vector<Case> layers;
  for (const std::string& type : types_to_pack(filter)) {
    for (const std::int64_t k : kDepths) {
      for (const std::int64_t m : kRows) add_layers(type, {m, kColumns, k}, layers);
    }
  }
  return layers;
}

PackingGain compare_packing(const PointTimer& time) {
  Samples speeds;
  // Only a layer that looks like a loss takes all the rounds.
  while (speeds.size() < kFewestRounds ||
         (speeds.size() < kMostRounds && median(speeds) < kLeastSpeed)) {
    std::array<double, 2> seconds{};
    const std::size_t first = speeds.size() % 2;
    for (const std::size_t point : {first, 1 - first}) seconds.at(point) = time(point);
    speeds.push_back(seconds[1] / seconds[0]);
  }
  const Estimate speed = estimate_median(speeds);
  return {speed, speed.value < kLeastSpeed && speed.interval && speed.interval->high < 1};
}

PackingGain measure_packing(const Context& context, const Case& layer) {
  const Operands operands(layer, context.num_threads(), cold_bytes());
  const std::unique_ptr<Platform> platform = platform_of(context);
  const auto product = [&](bool packed) {
    const Task task{
        layer, operands.a.path(), operands.b.path(), operands.y.path(), "", operands.b_copies,
        packed};
    return TilemulProduct(*platform, task, Weights::as_given);
  };
  std::array products{product(true), product(false)};
  double slowest = 0;
  for (TilemulProduct& each : products) slowest = std::max(slowest, seconds_per_call(each, 1));
  const auto calls =
      std::max<std::int64_t>(static_cast<std::int64_t>(kLayerTurnSeconds / slowest), 1);
  return compare_packing(
      [&](std::size_t point) { return seconds_per_call(products.at(point), calls); });
}

}  // namespace tilemul::bench
