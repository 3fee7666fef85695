#include "harness/random_product.hpp"

#include "harness/reference.hpp"

#include <algorithm>
#include <numeric>

namespace tilemul::test {
namespace {

// A shape that broadcasts to this one.
Shape narrowed(Random& random, Shape shape, bool keep_rank) {
  if (random.one_in(2)) return shape;
  for (std::int64_t& extent : shape) {
    if (random.one_in(2)) extent = 1;
  }
  if (!keep_rank) shape.erase(shape.begin(), shape.begin() + random.between(0, std::ssize(shape)));
  return shape;
}

// The shape that the flags turn into [batch..., rows, columns].
Shape stored_shape(Shape shape, std::int64_t rows, std::int64_t columns, bool trans,
                   bool trans_batch) {
  if (trans) std::swap(rows, columns);
  shape.insert(trans_batch ? shape.begin() : shape.end(), rows);
  shape.push_back(columns);
  return shape;
}

// Elements that share an address must share a value.
Array as_stored(const Array& array, const Layout& layout) {
  Image image(array.shape, array.type, layout);
  image.write(array);
  return image.read(image.bytes());
}

}  // namespace

Layout random_layout(Random& random, const Shape& shape, Access access) {
  Layout layout{.shift = random.one_in(3) ? static_cast<int>(random.between(1, 63)) : 0,
                .guard = random.one_in(3) ? Guard::before : Guard::after};
  if (random.one_in(3)) return layout;

  Shape fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (random.one_in(3)) {
    for (std::int64_t i = 1; i < std::ssize(shape); ++i) {
      std::swap(fastest_first[i], fastest_first[random.between(0, i)]);
    }
  }
  layout.strides.resize(shape.size());
  std::int64_t step = random.one_in(6) ? random.between(2, 3) : 1;
  for (const std::int64_t axis : fastest_first) {
    std::int64_t stride = random.one_in(6) ? -step : step;
    const bool free = shape[axis] == 1 || access == Access::read;
    if (free && random.one_in(10)) stride = random.between(0, 1);
    if (shape[axis] == 1 && random.one_in(4)) stride = random.between(-999, 999);
    layout.strides[axis] = stride;
    if (shape[axis] > 1) step = step * shape[axis] + (random.one_in(3) ? random.between(1, 9) : 0);
  }
  return layout;
}

Product random_product(Random& random, const Sizes& sizes) {
  const bool whole = !random.one_in(3);
  const bool mixed = random.one_in(2);
  const DType common_type = random.pick(kTypes);
  const auto type = [&] { return mixed ? random.pick(kTypes) : common_type; };
  const auto values = [&](const Shape& shape, DType dtype) {
    return whole ? random.integers(shape, dtype) : random.reals(shape, dtype);
  };
  const auto input = [&](const Shape& shape, Layout& layout) {
    layout = random_layout(random, shape, Access::read);
    return as_stored(values(shape, type()), layout);
  };
  const auto factor = [&] {
    return random.pick(std::array{1.0F, 1.0F, 1.0F, -0.5F, 2.0F, 0.0F, 0.3F});
  };

  Product product{.alpha = factor(),
                  .trans_a = random.one_in(3),
                  .trans_b = random.one_in(2),
                  .trans_batch_a = !sizes.batch.empty() && random.one_in(4),
                  .trans_batch_b = !sizes.batch.empty() && random.one_in(4),
                  .y_type = type(),
                  .packed = random.one_in(3)};
  if (product.alpha == 0 && !random.one_in(4)) product.alpha = 1;

  const bool equal_ranks = product.trans_batch_a || product.trans_batch_b;
  Shape a = stored_shape(narrowed(random, sizes.batch, equal_ranks), sizes.m, sizes.k,
                         product.trans_a, product.trans_batch_a);
  Shape b = stored_shape(narrowed(random, sizes.batch, equal_ranks), sizes.k, sizes.n,
                         product.trans_b, product.trans_batch_b);
  if (!equal_ranks && sizes.m == 1 && random.one_in(2)) a = {sizes.k};
  if (!equal_ranks && sizes.n == 1 && random.one_in(2)) b = {sizes.k};
  product.a = input(a, product.a_layout);
  product.b = input(b, product.b_layout);

  const Shape y = reference_shape(product);
  product.y_layout = random_layout(random, y, Access::write);
  if (random.one_in(2)) {
    product.beta = factor();
    product.in_place = random.one_in(3);
    product.bias = product.in_place ? values(y, product.result_type())
                                    : input(narrowed(random, y, false), product.bias_layout);
  }
  if (random.one_in(3)) product.activation = random.pick(kActivations);
  return product;
}

}  // namespace tilemul::test
