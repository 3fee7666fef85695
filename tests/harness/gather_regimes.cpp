#include "harness/gather_regimes.hpp"

#include "harness/call.hpp"
#include "harness/thinning.hpp"

namespace tilemul::test {

std::vector<GatherRegime> gather_regimes() {
  return {{"one token", {0, 0, 1, 0}, 272, 576},
          {"one row each", {1, 0, 1, 1, 0, 1}, 131, 800},
          {"empty, tiny and huge groups", {0, 1, 300, 2, 0, 7, 33, 0}, 48, 192},
          {"many experts", Shape(130, 2), 17, 64},
          {"long sums", {3, 0, 14, 1}, 19, 4160}};
}

Product make_gather(const GatherRegime& regime, Values values, const WeightKind& kind) {
  Random random(regime.n + regime.k);
  const bool whole = values == Values::integers;
  const auto floats = [&](const Shape& shape, DType type) {
    return whole ? random.integers(shape, type) : random.reals(shape, type);
  };
  const Index index = shuffled_groups(random, regime.groups);
  const Shape a{std::ssize(index.entries), regime.k};
  const Shape b{std::ssize(regime.groups), regime.n, regime.k};
  Product product{.trans_b = true,
                  .bias = floats({b[0], b[1]}, DType::f32),
                  .y_type = DType::f32,
                  .quantize_a = kind.mode,
                  .index = index};
  if (kind.type == DType::mxfp4) {
    product.a = whole ? lossless_integers(random, a, 1, kind.mode) : floats(a, DType::bf16);
    product.weights = random_weights(random, b, whole ? kWholeScales : kModelScales);
  } else {
    product.a = floats(a, kind.type);
    product.b = floats(b, kind.type);
  }
  return product;
}

void for_each_gather_route(Values values, const std::function<void(const Product&)>& visit) {
  const auto visit_some = thinned(visit);
  std::size_t turn = 0;
  for (const GatherRegime& regime : gather_regimes()) {
    for (const WeightKind& kind : kWeightKinds) {
      Product product = make_gather(regime, values, kind);
      const auto layouts = layouts_for(product.b_shape());
      product.weights_layout.kind = layouts[turn++ % layouts.size()];
      for (const bool packed : {false, true}) {
        product.packed = packed;
        SCOPED_TRACE(std::string(regime.name) + ": " + describe(product));
        visit_some(product);
      }
    }
  }
}

}  // namespace tilemul::test
