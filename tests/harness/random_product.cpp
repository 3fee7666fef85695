#include "harness/random_product.hpp"

#include "harness/reference.hpp"
#include "harness/thinning.hpp"

#include <algorithm>
#include <cstdlib>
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

// The last `dense_axes` axes are dense, and the others lie in any order round them.
Layout random_outer_layout(Random& random, const Shape& shape, int dense_axes) {
  const Shape inner(shape.end() - dense_axes, shape.end());
  Layout layout = random_layout(random, {shape.begin(), shape.end() - dense_axes}, Access::write);
  if (layout.strides.empty()) return layout;
  const std::int64_t step = element_count(inner) + (random.one_in(2) ? random.between(1, 20) : 0);
  for (std::int64_t& stride : layout.strides) stride *= step;
  for (const std::int64_t stride : dense_strides(inner)) layout.strides.push_back(stride);
  return layout;
}

// Draws the parts of one product, whose values are either all integers or all reals.
class Draw {
 public:
  Draw(Random& random, DType weights)
      : random_(random),
        format_(weights),
        whole_(!random.one_in(3)),
        mixed_(random.one_in(2)),
        common_type_(random.pick(kTypes)) {}

  Product options(bool batched) {
    Product product{.alpha = factor(),
                    .trans_a = random_.one_in(3),
                    .trans_b = format_ != DType::f32 || random_.one_in(2),
                    .trans_batch_a = batched && random_.one_in(4),
                    .trans_batch_b = batched && random_.one_in(4),
                    .y_type = type(),
                    .packed = random_.one_in(3)};
    if (product.alpha == 0 && !random_.one_in(4)) product.alpha = 1;
    if (format_ == DType::mxfp4) {
      product.quantize_a = random_.pick(kModes);
    } else if (format_ != DType::f32 && format_ != DType::fp8 && random_.one_in(2)) {
      product.quantize_a = QuantizeA::int8;
    }
    return product;
  }

  void add_operands(Product& product, const Shape& a, const Shape& b) {
    // A group of blocks has few values, so it too would make equal terms with an A that repeats.
    const bool a_may_repeat = format_ == DType::f32 || format_ == DType::mxfp4;
    product.a = input(a, product.a_layout, a_may_repeat ? Access::read : Access::write);
    if (format_ == DType::f32) {
      // If both repeated along K, the terms would be equal and their rounding errors would all add
      // up, which the reference's slack does not allow for.
      const Shape& strides = product.a_layout.strides;
      const bool b_may_repeat = whole_ || strides.empty() || strides[product.k_axis()] != 0;
      product.b = input(b, product.b_layout, b_may_repeat ? Access::read : Access::write);
      return;
    }
    if (whole_) {
      product.a = as_stored(
          lossless_integers(random_, a, product.k_axis(), product.quantize_a, product.a.type),
          product.a_layout);
    }
    if (format_info(format_)->has_scaling != 0) {
      ScaledArray& weights =
          product.scaled.emplace(any_scaled(random_, format_, b, whole_, !product.trans_batch_b));
      product.b_layout = random_outer_layout(random_, weights.byte_shape(), 1);
      scatter_sides(random_, weights);
      return;
    }
    if (format_ != DType::mxfp4) {
      product.blocks = random_blocks(random_, format_, b, whole_);
      product.b_layout = random_outer_layout(random_, product.blocks->byte_shape(), 1);
      return;
    }
    product.weights = random_weights(random_, b, whole_ ? kWholeScales : kModelScales);
    product.weights_layout =
        random_layout(random_, b, random_.pick(layouts_for(b, product.trans_batch_b)));
  }

  // The bias broadcasts to `widest_bias`.
  void add_epilogue(Product& product, const Shape& widest_bias) {
    product.y_layout = random_layout(random_, reference_shape(product), Access::write);
    if (random_.one_in(2)) {
      product.beta = factor();
      product.in_place = !product.index && random_.one_in(3);
      product.bias = product.in_place
                         ? values(widest_bias, product.result_type())
                         : input(narrowed(random_, widest_bias, false), product.bias_layout);
    }
    if (random_.one_in(3)) product.activation = random_.pick(kActivations);
  }

 private:
  DType type() { return mixed_ ? random_.pick(kTypes) : common_type_; }
  float factor() { return random_.pick(std::array{1.0F, 1.0F, 1.0F, -0.5F, 2.0F, 0.0F, 0.3F}); }

  Array values(const Shape& shape, DType dtype) {
    return whole_ ? random_.integers(shape, dtype) : random_.reals(shape, dtype);
  }
  Array input(const Shape& shape, Layout& layout, Access access = Access::read) {
    layout = random_layout(random_, shape, access);
    return as_stored(values(shape, type()), layout);
  }

  Random& random_;
  DType format_;
  bool whole_;
  bool mixed_;
  DType common_type_;
};

// Routers are seldom even, so half of these favour a few experts and leave others idle.
Index random_index(Random& random, std::int64_t rows, std::int64_t experts) {
  Index index{.type = random.one_in(2) ? DType::i32 : DType::i64,
              .stride = random.pick(std::array{1, 1, 1, 1, 2, 5, -1, -3, 0}),
              .shift = random.one_in(3) ? static_cast<int>(random.between(1, 7)) : 0,
              .guard = random.one_in(3) ? Guard::before : Guard::after};
  const bool skewed = random.one_in(2);
  const std::int64_t favourite = random.between(0, experts - 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t distance = skewed ? 0 : random.between(0, experts - 1);
    while (skewed && random.one_in(4)) ++distance;
    index.entries.push_back(index.stride == 0 ? favourite : (favourite + distance) % experts);
  }
  if (random.one_in(4)) std::ranges::sort(index.entries);
  return index;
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

Mxfp4Layout random_layout(Random& random, const Shape& shape, mxfp4::Layout kind) {
  Mxfp4Layout layout{.kind = kind,
                     .aiter_rows = random.pick(std::array{256, 256, 32, 96}),
                     .padding = random.pick(std::array<std::uint8_t, 4>{0xFF, 0xFF, 0xFE, 0})};
  const bool aiter = kind == mxfp4::Layout::aiter;
  layout.data = random_outer_layout(random, data_shape(shape, layout), aiter ? 2 : 1);
  const Shape scales = scales_shape(shape, layout);
  layout.scales = aiter || kind == mxfp4::Layout::nvidia
                      ? random_outer_layout(random, scales, 2)
                      : random_layout(random, scales, Access::write);
  return layout;
}

Layout random_row_layout(Random& random, const Shape& byte_shape) {
  return random_outer_layout(random, byte_shape, 1);
}

void scatter_sides(Random& random, ScaledArray& weights) {
  weights.scales.layout = random_layout(random, weights.scales.shape, Access::write);
  if (weights.modifiers)
    weights.modifiers->layout = random_layout(random, weights.modifiers->shape, Access::write);
}

Shape random_weights_shape(Random& random) {
  const bool whole_tiles = random.one_in(2);
  const std::int64_t k = whole_tiles ? 64 * random.between(0, 9) : kBlock * random.between(0, 11);
  if (random.one_in(10)) return {k};
  Shape shape = random_batch(random, 2, 2);
  if (!shape.empty() && random.one_in(20)) shape.front() = 0;
  const std::int64_t most_rows = shape.empty() ? 150 : 40;
  const std::int64_t n = random.between(0, most_rows);
  shape.insert(shape.end(), {whole_tiles ? (n + 15) / 16 * 16 : n, k});
  return shape;
}

Product random_product(Random& random, const Sizes& sizes, DType weights) {
  Draw draw(random, weights);
  Product product = draw.options(!sizes.batch.empty());
  const bool equal_ranks = product.trans_batch_a || product.trans_batch_b;
  Shape a = stored_shape(narrowed(random, sizes.batch, equal_ranks), sizes.m, sizes.k,
                         product.trans_a, product.trans_batch_a);
  Shape b = stored_shape(narrowed(random, sizes.batch, equal_ranks), sizes.k, sizes.n,
                         product.trans_b, product.trans_batch_b);
  if (!equal_ranks && sizes.m == 1 && random.one_in(2)) a = {sizes.k};
  if (!equal_ranks && sizes.n == 1 && random.one_in(2)) b = {sizes.k};
  draw.add_operands(product, a, b);
  draw.add_epilogue(product, reference_shape(product));
  return product;
}

Product random_gather(Random& random, const Sizes& sizes, DType weights) {
  Draw draw(random, weights);
  Product product = draw.options(false);
  product.index = random_index(random, sizes.m, sizes.batch[0]);
  std::int64_t rows_of_a = sizes.m;
  if (random.one_in(3)) {
    rows_of_a = random.between(1, sizes.m + 3);
    product.a_rows = random_index(random, sizes.m, rows_of_a);
  }
  draw.add_operands(product, stored_shape({}, rows_of_a, sizes.k, product.trans_a, false),
                    stored_shape(sizes.batch, sizes.k, sizes.n, product.trans_b, false));
  draw.add_epilogue(product, {sizes.batch[0], sizes.n});
  return product;
}

std::uint64_t first_seed() {
  const char* round = std::getenv("TILEMUL_TEST_ROUND");
  return round == nullptr ? 0 : std::stoull(round) * 1'000'000;
}

std::vector<std::uint64_t> seeds(int count) {
  return thinned_range(first_seed(), count);
}

Shape random_batch(Random& random, int most_axes, std::int64_t largest) {
  Shape batch(random.between(0, most_axes));
  for (std::int64_t& extent : batch) extent = random.between(1, largest);
  return batch;
}

std::int64_t extent(Random& random, std::int64_t least, std::int64_t most) {
  const std::int64_t any = random.between(least, most);
  return random.one_in(2) ? any : std::clamp(any / 16 * 16 + random.between(-1, 1), least, most);
}

}  // namespace tilemul::test
