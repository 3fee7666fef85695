#pragma once

#include "harness/product.hpp"

namespace tilemul::test {

struct Sizes {
  Shape batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

// Dense, or with axes that are reordered, padded, spread and reversed. An input's axes may also
// repeat or overlap.
Layout random_layout(Random& random, const Shape& shape, Access access);

// Draws everything but the sizes: broadcasting, flags, types, values, layouts and the epilogue.
Product random_product(Random& random, const Sizes& sizes);

}  // namespace tilemul::test
