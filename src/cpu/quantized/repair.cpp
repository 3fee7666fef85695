#include "cpu/quantized/repair.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/quantized/tile.hpp"

namespace tilemul::cpu::quantized {
namespace {

namespace mx = formats::mx;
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

// What a slice of A stands for in the product.
std::array<double, kSlice> slice_of(const Matrix& row, std::int64_t slice, QuantizeA mode) {
  std::array<float, kSlice> given{};
  float largest = 0;
  for (std::int64_t j = 0; j < kSlice; ++j) {
    given[j] = element_of(row, slice * kSlice + j);
    largest = std::max(largest, std::abs(given[j]));
  }
  std::array<double, kSlice> values{};
  std::ranges::transform(given, values.begin(), [&](float x) -> double {
    if (mode == QuantizeA::none) return x;
    if (mode == QuantizeA::mxfp4) {
      const int scale = mx::scale_for(largest, mx::Rule::even);
      return mx::kDoubledValues[mx::code_for(x, scale)] * mx::scale_value(scale) / 2;
    }
    const float scale = largest / 127;
    return scale == 0 ? 0 : double{std::clamp(std::nearbyint(x / scale), -127.0F, 127.0F)} * scale;
  });
  return values;
}

void repair_panel(const core::Problem& problem, const Matrix& row, const Weights& weights,
                  std::int64_t column, std::span<float> sums) {
  const formats::Descriptor& format = *weights.format;
  std::array<double, kPanel> exact{};
  std::array<double, kChunk> a{};
  std::array<double, kChunk> b{};
  for (std::int64_t first = 0; first < problem.k / kSlice; first += kChunkSlices) {
    Tile tile(format, problem.n, problem.k, column, first);
    tile.read(weights);
    for (std::int64_t s = 0; s < tile.slices(); ++s) {
      std::ranges::copy(slice_of(row, first + s, problem.quantize_a), &a[s * kSlice]);
    }
    for (std::int64_t c = 0; c < std::ssize(sums); ++c) {
      if (std::isfinite(sums[c])) continue;
      tile.decode(c, b.data());
      // A slice at a time, or a large scale would swallow the terms of small ones before it
      // cancels.
      for (std::int64_t k = 0; k < tile.slices() * kSlice; k += kSlice) {
        exact[c] += std::inner_product(&a[k], &a[k] + kSlice, &b[k], 0.0);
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
  const Weights weights = weights_of(problem, block.offsets);
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const std::span<float> all(sums.data + r * sums.stride, block.columns);
    if (all_finite(all)) continue;
    const Matrix row = problem.a.from(problem.place_of(block.row + r).a, 0, block.offsets.a);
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

}  // namespace tilemul::cpu::quantized
