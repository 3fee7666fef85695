#include "harness/mxfp4.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

constexpr std::array<double, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

double code_value(int code) {
  return (code < kSignOfCode ? 1 : -1) * kMagnitudes[code % kSignOfCode];
}

double scale_value(int scale) {
  return scale == kScaleOfNan ? kNan : std::ldexp(1.0, scale - kScaleOfOne);
}

// NaN if the block holds NaN or infinity.
double largest_magnitude(std::span<const double> block) {
  double largest = 0;
  for (const double value : block) {
    if (!std::isfinite(value)) return kNan;
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

int scale_for(double largest, mxfp4::Rule rule) {
  if (std::isnan(largest)) return kScaleOfNan;
  const bool by_sixths = rule == mxfp4::Rule::rceil;
  const double measure = by_sixths ? round_to(DType::f32, largest * (1.0F / 6)) : largest;
  if (measure == 0) return 0;
  const int power = std::ilogb(measure);
  const double significand = std::ldexp(measure, -power);
  const bool doubled = rule == mxfp4::Rule::even ? significand >= 1.75
                                                 : rule != mxfp4::Rule::floor && significand > 1;
  return std::clamp(kScaleOfOne + power - (by_sixths ? 0 : 2) + (doubled ? 1 : 0), 0, 254);
}

int nearest_code(double value) {
  const double magnitude = std::abs(value);
  int code = 0;
  for (int above = 1; above < kSignOfCode; ++above) {
    const double halfway = (kMagnitudes[above - 1] + kMagnitudes[above]) / 2;
    if (magnitude > halfway || (magnitude == halfway && above % 2 == 0)) code = above;
  }
  return std::signbit(value) ? code + kSignOfCode : code;
}

void round_to_mxfp4(Block block) {
  const double scale = scale_value(scale_for(largest_magnitude(block), mxfp4::Rule::even));
  for (double& value : block) value = code_value(nearest_code(value / scale)) * scale;
}

// A quotient of two f32 values may be rounded to f64 and then to f32 without harm.
void round_to_int8(Block block) {
  const double scale = round_to(DType::f32, largest_magnitude(block) / 127);
  for (double& value : block) {
    const double steps = scale == 0 ? 0 : std::nearbyint(round_to(DType::f32, value / scale));
    value = std::clamp(steps, -127.0, 127.0) * scale;
  }
}

std::vector<std::uint8_t> slice_of(const std::vector<std::uint8_t>& all, std::int64_t period,
                                   std::int64_t begin, std::int64_t end) {
  std::vector<std::uint8_t> part;
  for (std::int64_t start = 0; start < std::ssize(all); start += period) {
    part.insert(part.end(), all.begin() + start + begin, all.begin() + start + end);
  }
  return part;
}

}  // namespace

const char* name_of(mxfp4::Rule rule) {
  return std::array{"even", "floor", "ceil", "rceil"}.at(static_cast<int>(rule));
}

const char* name_of(QuantizeA mode) {
  return std::array{"none", "int8", "mxfp4", "auto"}.at(static_cast<int>(mode));
}

Mxfp4Array filled_weights(const Shape& shape, int code, int scale) {
  const std::int64_t count = element_count(shape);
  return {shape, std::vector<std::uint8_t>(count, code),
          std::vector<std::uint8_t>(count / kBlock, scale)};
}

Mxfp4Array random_weights(Random& random, const Shape& shape, ScaleRange scales) {
  constexpr int kCodesInADraw = 8;
  Mxfp4Array weights = filled_weights(shape);
  for (std::size_t i = 0; i < weights.codes.size(); i += kCodesInADraw) {
    const std::int64_t draw = random.between(0, 0xFFFFFFFF);
    for (int j = 0; j < kCodesInADraw; ++j) weights.codes[i + j] = (draw >> (4 * j)) % 16;
  }
  for (std::uint8_t& scale : weights.scales) scale = random.between(scales.least, scales.most);
  return weights;
}

Mxfp4Array sliced(const Mxfp4Array& weights, int axis, std::int64_t begin, std::int64_t end) {
  const std::int64_t codes = dense_strides(weights.shape)[axis];
  const std::int64_t blocks = codes / kBlock;
  const std::int64_t extent = weights.shape[axis];
  Shape shape = weights.shape;
  shape[axis] = end - begin;
  return {shape, slice_of(weights.codes, extent * codes, begin * codes, end * codes),
          slice_of(weights.scales, extent * blocks, begin * blocks, end * blocks)};
}

double weight_value(int code, int scale) {
  return code_value(code) * scale_value(scale);
}

Array exact_values(const Mxfp4Array& weights) {
  Array result = filled(weights.shape, 0);
  for (std::int64_t block = 0; block < std::ssize(weights.scales); ++block) {
    const double scale = scale_value(weights.scales[block]);
    for (std::int64_t i = block * kBlock; i < (block + 1) * kBlock; ++i) {
      result.values[i] = code_value(weights.codes[i]) * scale;
    }
  }
  return result;
}

Mxfp4Array quantized(const Array& array, mxfp4::Rule rule) {
  Mxfp4Array weights = filled_weights(array.shape, 0);
  for (std::int64_t block = 0; block < std::ssize(weights.scales); ++block) {
    const auto values = std::span(array.values).subspan(block * kBlock, kBlock);
    weights.scales[block] = scale_for(largest_magnitude(values), rule);
    if (weights.scales[block] == kScaleOfNan) continue;
    const double inverse = 1 / scale_value(weights.scales[block]);
    for (int i = 0; i < kBlock; ++i) {
      weights.codes[block * kBlock + i] = nearest_code(values[i] * inverse);
    }
  }
  return weights;
}

void change_blocks(Array& array, int axis, const std::function<void(Block)>& change) {
  const std::int64_t step = dense_strides(array.shape)[axis];
  std::array<double, kBlock> block{};
  for (std::int64_t slab = 0; slab < std::ssize(array.values); slab += kBlock * step) {
    for (std::int64_t first = slab; first < slab + step; ++first) {
      for (int i = 0; i < kBlock; ++i) block[i] = array.values[first + i * step];
      change(block);
      for (int i = 0; i < kBlock; ++i) array.values[first + i * step] = block[i];
    }
  }
}

Array as_multiplied(Array a, int axis, QuantizeA mode) {
  if (mode == QuantizeA::none) return a;
  change_blocks(a, axis, mode == QuantizeA::int8 ? round_to_int8 : round_to_mxfp4);
  return a;
}

Array lossless_integers(Random& random, const Shape& shape, int axis, QuantizeA mode, DType type) {
  Array a = filled(shape, 0, type);
  change_blocks(a, axis, [&](Block block) {
    const auto scale = static_cast<double>(random.between(1, 2));
    if (mode == QuantizeA::int8) {
      for (double& value : block) value = scale * static_cast<double>(random.between(-127, 127));
      const double largest = random.one_in(2) ? 127 : -127;
      block[random.between(0, kBlock - 1)] = scale * largest;
    } else {
      for (double& value : block) value = 2 * scale * code_value(random.between(0, 15));
    }
  });
  return a;
}

}  // namespace tilemul::test
