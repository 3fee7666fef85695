#include "harness/scaled.hpp"

#include <cmath>

namespace tilemul::test {
namespace {

bool has_nibbles(DType type) {
  return type == DType::int4 || type == DType::nvfp4;
}

double e4m3(int byte) {
  const int exponent = byte / 8 % 16;
  const int mantissa = byte % 8;
  if (byte % 128 == 127) return kNan;
  const double size = exponent == 0 ? mantissa / 512.0 : std::ldexp(8 + mantissa, exponent - 10);
  return byte < 128 ? size : -size;
}

double e2m1(int code) {
  constexpr std::array kSizes = {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  return code < 8 ? kSizes[code] : -kSizes[code - 8];
}

Shape side_shape(const ScaledArray& weights) {
  Shape shape = weights.shape;
  shape.back() = weights.group == 0 ? 1 : (shape.back() + weights.group - 1) / weights.group;
  if (shape.size() > 1) shape.end()[-2] = (shape.end()[-2] + weights.rows - 1) / weights.rows;
  return shape;
}

Side random_bytes(Random& random, const Shape& shape, DType type, int least, int most) {
  Side side{{shape, std::vector<double>(element_count(shape)), type}};
  for (double& value : side.values) value = static_cast<double>(random.between(least, most));
  return side;
}

// Of either sign.
Side random_factors(Random& random, const Shape& shape, bool whole, double size) {
  Side side{random.reals(shape, random.pick(kTypes), size / 2, size)};
  for (double& value : side.values) {
    if (whole) value = static_cast<double>(random.between(1, 2));
    if (random.one_in(2)) value = -value;
  }
  return side;
}

void draw_sides(Random& random, ScaledArray& weights, bool has_modifiers, bool whole,
                bool may_broadcast) {
  const auto shape = [&] {
    Shape own = side_shape(weights);
    for (std::size_t axis = 0; axis + 1 < own.size(); ++axis) {
      if (may_broadcast && random.one_in(5)) own[axis] = 1;
    }
    return own;
  };
  if (weights.type == DType::nvfp4) {
    weights.scales = random_bytes(random, shape(), DType::e4m3, whole ? 8 : 0, whole ? 9 : 126);
    for (double& byte : weights.scales.values) byte *= whole ? 8 : 1;  // 2 or 4
    Shape of_rows = shape();
    of_rows.back() = 1;
    if (has_modifiers) weights.modifiers = random_factors(random, of_rows, whole, 0.003);
    return;
  }
  const int most = weights.type == DType::int4 ? 16 : 255;
  weights.scales = random_factors(random, shape(), whole, 2.0 / most);
  if (!has_modifiers || weights.type == DType::fp8) return;
  weights.modifiers = random_bytes(random, shape(), DType::u8, 0, most);
  if (random.one_in(2)) return;
  weights.modifiers->type = random.pick(kTypes);
  if (!whole) weights.modifiers = {random.reals(shape(), random.pick(kTypes), 0, most)};
}

ScaledArray random_codes(Random& random, DType type, const Shape& shape) {
  ScaledArray weights{type, shape};
  weights.codes.resize(element_count(weights.byte_shape()));
  for (std::uint8_t& byte : weights.codes) {
    byte = random.between(0, 255);
    if (type == DType::fp8 && byte % 128 == 127) --byte;
  }
  return weights;
}

// Where each row's groups start in a side array.
std::vector<std::int64_t> starts_of_rows(const ScaledArray& weights, const Side& side) {
  Shape rows = weights.shape;
  rows.back() = 1;
  const Shape row_strides = dense_strides(rows);
  const Shape strides = dense_strides(side.shape);
  std::vector<std::int64_t> starts(element_count(rows));
  for (std::int64_t row = 0; row < std::ssize(starts); ++row) {
    for (std::size_t axis = 0; axis + 1 < rows.size(); ++axis) {
      const std::int64_t index = row / row_strides[axis] % rows[axis];
      const std::int64_t shared = axis + 2 == rows.size() ? weights.rows : 1;
      if (side.shape[axis] != 1) starts[row] += index / shared * strides[axis];
    }
  }
  return starts;
}

}  // namespace

Shape ScaledArray::byte_shape() const {
  Shape result = shape;
  if (has_nibbles(type)) result.back() /= 2;
  return result;
}

ScaledArray random_scaled(Random& random, ScaledKind kind, const Shape& shape, bool whole) {
  ScaledArray weights = random_codes(random, kind.type, shape);
  weights.group = kind.group;
  draw_sides(random, weights, kind.has_modifiers, whole, false);
  return weights;
}

ScaledArray any_scaled(Random& random, DType type, const Shape& shape, bool whole,
                       bool may_share_rows) {
  ScaledArray weights = random_codes(random, type, shape);
  weights.group = random.pick(std::array{0, 16, 32, 32, 48, 64, 96, 128, 128, 272, 512, 1280});
  if (type == DType::nvfp4) weights.group = 16;
  if (may_share_rows && random.one_in(3)) weights.rows = random.pick(std::array{3, 16, 24, 128});
  draw_sides(random, weights, !random.one_in(3), whole, true);
  return weights;
}

Array exact_values(const ScaledArray& weights) {
  Array result = filled(weights.shape, 0);
  if (result.values.empty()) return result;
  const std::int64_t depth = weights.shape.back();
  const auto scale_rows = starts_of_rows(weights, weights.scales);
  const auto modifier_rows = starts_of_rows(weights, weights.modifiers.value_or(weights.scales));
  for (std::int64_t i = 0; i < std::ssize(result.values); ++i) {
    const std::int64_t row = i / depth;
    const std::int64_t group = weights.group == 0 ? 0 : i % depth / weights.group;
    const int code =
        has_nibbles(weights.type) ? weights.codes[i / 2] >> (i % 2 * 4) & 15 : weights.codes[i];
    const double scale = weights.scales.values[scale_rows[row] + group];
    const auto modifier = [&](std::int64_t index, double usual) {
      return weights.modifiers ? weights.modifiers->values[modifier_rows[row] + index] : usual;
    };
    if (weights.type == DType::nvfp4) {
      result.values[i] =
          e2m1(code) * round_to(DType::f32, e4m3(static_cast<int>(scale)) * modifier(0, 1));
    } else if (weights.type == DType::fp8) {
      result.values[i] = e4m3(code) * scale;
    } else {
      result.values[i] = (code - modifier(group, weights.type == DType::int4 ? 8 : 128)) * scale;
    }
  }
  return result;
}

std::string describe(const ScaledArray& weights) {
  const auto side = [](const Side& array) {
    return "dtype " + std::to_string(static_cast<int>(array.type)) + " " + to_string(array.shape) +
           " strides " + to_string(array.layout.strides);
  };
  return "groups of " + to_string({weights.rows, weights.group}) + ", scales " +
         side(weights.scales) +
         (weights.modifiers ? ", modifiers " + side(*weights.modifiers) : "");
}

}  // namespace tilemul::test
