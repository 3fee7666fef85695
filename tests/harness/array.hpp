// The values of an operand, apart from where and how they are stored.
#pragma once

#include "harness/numbers.hpp"

#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

namespace tilemul::test {

using Shape = std::vector<std::int64_t>;

struct Array {
  Shape shape = {};
  std::vector<double> values = {};  // row-major; the type holds each exactly
  DType type = DType::f32;

  // Of a matrix.
  double& at(std::int64_t row, std::int64_t column) { return values[row * shape[1] + column]; }
};

std::int64_t element_count(const Shape& shape);
Shape dense_strides(const Shape& shape);
std::string to_string(const Shape& shape);

// The offset of each element, in row-major order.
std::vector<std::int64_t> offsets(const Shape& shape, const Shape& strides);

Array filled(const Shape& shape, double value, DType type = DType::f32);
Array identity(std::int64_t size, DType type = DType::f32);
Array converted(Array array, DType type);

// Swaps the last two axes.
Array transposed(const Array& array);

// Entries [begin, end) of one axis.
Array sliced(const Array& array, int axis, std::int64_t begin, std::int64_t end);

// Gives the same numbers with every standard library, so that a seed names a case everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::int64_t between(std::int64_t least, std::int64_t most);
  bool one_in(int count) { return between(1, count) == 1; }
  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  // From -4 to 4, so that sums of products are exact in any order.
  Array integers(const Shape& shape, DType type = DType::f32);
  Array reals(const Shape& shape, DType type = DType::f32, double low = -1, double high = 1);

 private:
  std::uint64_t next();

  std::uint64_t state_;
};

}  // namespace tilemul::test
