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

// Any strides, padding and alignment that this kind of layout allows, with no repeats.
Mxfp4Layout random_layout(Random& random, const Shape& shape, mxfp4::Layout kind);

// Of rank 1 to 4, sometimes empty, and often one that AITER's layout can hold.
Shape random_weights_shape(Random& random);

// For blocks, whose rows are dense.
Layout random_row_layout(Random& random, const Shape& byte_shape);

// Gives each side array a random layout.
void scatter_sides(Random& random, ScaledArray& weights);

// Draws everything but the sizes: broadcasting, flags, types, values, layouts and the epilogue.
// `weights` is a format, or f32 for floats of any type.
Product random_product(Random& random, const Sizes& sizes, DType weights = DType::f32);

// The same for gather_matmul. The batch has one axis, which counts the experts.
Product random_gather(Random& random, const Sizes& sizes, DType weights);

// Of a test's seeds. TILEMUL_TEST_ROUND=N gives others, for a longer search than a run can afford.
std::uint64_t first_seed();

// That many from the first on, less those that are thinned out.
std::vector<std::uint64_t> seeds(int count);

Shape random_batch(Random& random, int most_axes, std::int64_t largest);

// Half are next to a multiple of 16, where tiles and vectors end.
std::int64_t extent(Random& random, std::int64_t least, std::int64_t most);

}  // namespace tilemul::test
