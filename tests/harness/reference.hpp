// The operation in f64, straight from its definition, with the error that f32 sums may add.
#pragma once

#include "harness/product.hpp"

namespace tilemul::test {

// An element is right if it is the rounding, to Y's type, of a number within `slack` of `value`.
// The slack is zero where the operands are small integers, and follows from their norms elsewhere.
struct Reference {
  Shape shape;
  std::vector<double> values;
  std::vector<double> slack;
};

// Both expect shapes that match.
Shape reference_shape(const Product& product);
Reference reference(const Product& product);

// These compare element by element. They describe the mismatches, or return "" if there are none.
std::string mismatches(const Array& actual, const Reference& expected, double flushed_below = 0);
std::string bit_mismatches(const Array& actual, const Array& expected);

}  // namespace tilemul::test
