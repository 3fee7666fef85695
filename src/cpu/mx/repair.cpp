#include "cpu/mx/repair.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/mx/tile.hpp"

namespace tilemul::cpu::mx {
namespace {

namespace format = formats::mx;
using core::QuantizeA;

float element_of(const Matrix& row, std::int64_t k) {
  return formats::load(row.type, row.data + k * row.column_stride);
}

bool makes_row_nan(const Matrix& row, const core::Problem& problem) {
  for (std::int64_t k = 0; k < problem.k; ++k) {
    const float x = element_of(row, k);
    if (problem.quantize_a == QuantizeA::none ? std::isnan(x) : !std::isfinite(x)) return true;
  }
  return false;
}

// What a block of A stands for in the product.
std::array<double, kBlock> block_of(const Matrix& row, std::int64_t block, QuantizeA mode) {
  std::array<float, kBlock> given{};
  float largest = 0;
  for (std::int64_t j = 0; j < kBlock; ++j) {
    given[j] = element_of(row, block * kBlock + j);
    largest = std::max(largest, std::abs(given[j]));
  }
  std::array<double, kBlock> values{};
  std::ranges::transform(given, values.begin(), [&](float x) -> double {
    if (mode == QuantizeA::none) return x;
    if (mode == QuantizeA::mxfp4) {
      const int scale = format::scale_for(largest, format::Rule::even);
      return format::kDoubledValues[format::code_for(x, scale)] * format::scale_value(scale) / 2;
    }
    const float scale = largest / 127;
    return scale == 0 ? 0 : double{std::clamp(std::nearbyint(x / scale), -127.0F, 127.0F)} * scale;
  });
  return values;
}

double dot(const std::array<double, kBlock>& a, const Tile::BlockBytes& codes, std::byte scale) {
  double sum = 0;
  for (std::int64_t j = 0; j < kCodeBytes; ++j) {
    const auto both = static_cast<std::size_t>(codes[j]);
    sum += a[j] * format::kDoubledValues[both & 15] +
           a[j + kCodeBytes] * format::kDoubledValues[both >> 4];
  }
  return sum * format::scale_value(static_cast<int>(scale)) / 2;
}

void repair_panel(const core::Problem& problem, const Matrix& row, const Weights& weights,
                  std::int64_t column, std::span<float> sums) {
  std::array<double, kPanel> exact{};
  for (std::int64_t first = 0; first < problem.k / kBlock; first += kChunkBlocks) {
    Tile tile(problem.n, problem.k, column, first);
    tile.read(weights);
    tile.reorder(Order::halves);
    for (std::int64_t b = 0; b < tile.blocks; ++b) {
      const auto a = block_of(row, first + b, problem.quantize_a);
      for (std::size_t c = 0; c < sums.size(); ++c) {
        if (!std::isfinite(sums[c])) exact[c] += dot(a, tile.codes[c][b], tile.scales[c][b]);
      }
    }
  }
  for (std::size_t c = 0; c < sums.size(); ++c) {
    if (!std::isfinite(sums[c])) sums[c] = static_cast<float>(exact[c]);
  }
}

bool all_finite(std::span<const float> sums) {
  return std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
}

}  // namespace

void repair(const core::Problem& problem, const Block& block, Sums sums) {
  const Weights weights = problem.mx->shifted(block.offsets.b, block.offsets.scales);
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const std::span<float> all(sums.data + r * sums.stride, block.columns);
    if (all_finite(all)) continue;
    const Matrix row = problem.a.from(problem.row_of(block.row + r), 0, block.offsets.a);
    if (makes_row_nan(row, problem)) {
      std::ranges::fill(all, std::numeric_limits<float>::quiet_NaN());
      continue;
    }
    for (std::int64_t c = 0; c < block.columns; c += kPanel) {
      const std::span<float> panel = all.subspan(c, std::min(kPanel, block.columns - c));
      if (!all_finite(panel)) repair_panel(problem, row, weights, block.column + c, panel);
    }
  }
}

}  // namespace tilemul::cpu::mx
