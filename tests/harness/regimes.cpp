#include "harness/regimes.hpp"

#include "harness/call.hpp"
#include "harness/thinning.hpp"

namespace tilemul::test {

Product make_product(const Regime& regime, Values values, DType type) {
  Random random(regime.m * regime.n + regime.k);
  const auto operand = [&](std::int64_t rows, std::int64_t columns) {
    const Shape shape =
        regime.batch == 1 ? Shape{rows, columns} : Shape{regime.batch, rows, columns};
    return values == Values::integers ? random.integers(shape, type) : random.reals(shape, type);
  };
  return {.a = operand(regime.m, regime.k), .b = operand(regime.k, regime.n)};
}

Product with_epilogue(Product product) {
  product.alpha = 0.3F;
  product.bias = Random(1).reals({reference_shape(product).back()});
  product.beta = 0.7F;
  product.activation = Activation::silu;
  product.y_type = DType::f32;
  return product;
}

void for_each_form_of_b(Product product, const std::function<void(const Product&)>& visit) {
  Thinner forms(is_thinned() ? 3 : 1, describe(product));
  const auto perhaps_visit = [&] {
    if (!forms.keeps_next()) return;
    SCOPED_TRACE(describe(product));
    visit(product);
  };
  perhaps_visit();
  product.b = transposed(product.b);
  product.trans_b = !product.trans_b;
  perhaps_visit();
  product.packed = true;
  perhaps_visit();
}

void for_each_route(Values values, DType type, const std::function<void(const Product&)>& visit) {
  Thinner regimes = thinner_beside_forms(name_of(type));
  for (const Regime& regime : kRegimes) {
    SCOPED_TRACE(regime.name);
    if (regimes.keeps_next()) for_each_form_of_b(make_product(regime, values, type), visit);
  }
}

}  // namespace tilemul::test
