#include "harness/array.hpp"

#include <utility>

namespace tilemul::test {
namespace {

Array gathered(const Array& from, const Shape& shape, const Shape& strides, std::int64_t first) {
  Array result{shape, {}, from.type};
  result.values.reserve(element_count(shape));
  for (const std::int64_t offset : offsets(shape, strides)) {
    result.values.push_back(from.values[first + offset]);
  }
  return result;
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + "]";
}

std::vector<std::int64_t> offsets(const Shape& shape, const Shape& strides) {
  std::vector<std::int64_t> result(element_count(shape));
  if (result.empty()) return result;
  std::int64_t known = 1;
  for (std::int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const std::int64_t extended = known * shape[axis];
    for (std::int64_t i = known; i < extended; ++i) result[i] = result[i - known] + strides[axis];
    known = extended;
  }
  return result;
}

Array filled(const Shape& shape, double value, DType type) {
  return {shape, std::vector(element_count(shape), round_to(type, value)), type};
}

Array identity(std::int64_t size, DType type) {
  Array result = filled({size, size}, 0, type);
  for (std::int64_t i = 0; i < size; ++i) result.at(i, i) = 1;
  return result;
}

Array converted(Array array, DType type) {
  for (double& value : array.values) value = round_to(type, value);
  array.type = type;
  return array;
}

Array transposed(const Array& array) {
  Shape shape = array.shape;
  Shape strides = dense_strides(shape);
  std::swap(shape.end()[-1], shape.end()[-2]);
  std::swap(strides.end()[-1], strides.end()[-2]);
  return gathered(array, shape, strides, 0);
}

Array sliced(const Array& array, int axis, std::int64_t begin, std::int64_t end) {
  Shape shape = array.shape;
  const Shape strides = dense_strides(shape);
  shape[axis] = end - begin;
  return gathered(array, shape, strides, begin * strides[axis]);
}

// SplitMix64.
std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::int64_t Random::between(std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(most - least + 1));
}

Array Random::integers(const Shape& shape, DType type) {
  Array result = filled(shape, 0, type);
  for (double& value : result.values) value = static_cast<double>(between(-4, 4));
  return result;
}

Array Random::reals(const Shape& shape, DType type, double low, double high) {
  Array result = filled(shape, 0, type);
  for (double& value : result.values) {
    value = round_to(type, low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53);
  }
  return result;
}

}  // namespace tilemul::test
