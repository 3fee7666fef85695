#include "harness/mxfp4_regimes.hpp"

#include "harness/call.hpp"
#include "harness/thinning.hpp"

#include <utility>

namespace tilemul::test {
namespace {

void traced(const std::function<void(const Product&)>& visit, const Product& product) {
  SCOPED_TRACE(describe(product));
  visit(product);
}

}  // namespace

Product mxfp4_product(Array a, Mxfp4Array weights, QuantizeA mode) {
  return {.a = std::move(a),
          .trans_b = true,
          .y_type = DType::f32,
          .weights = std::move(weights),
          .quantize_a = mode};
}

Product make_mxfp4_product(const Regime& regime, Values values, QuantizeA mode, DType type) {
  Random random(regime.m * regime.n + regime.k);
  const auto shape = [&](std::int64_t rows) {
    return regime.batch == 1 ? Shape{rows, regime.k} : Shape{regime.batch, rows, regime.k};
  };
  const bool whole = values == Values::integers;
  const int k_axis = regime.batch == 1 ? 1 : 2;
  Array a = whole ? lossless_integers(random, shape(regime.m), k_axis, mode, type)
                  : random.reals(shape(regime.m), type);
  return mxfp4_product(std::move(a),
                       random_weights(random, shape(regime.n), whole ? kWholeScales : kModelScales),
                       mode);
}

void for_each_form_of_weights(Product product, const std::function<void(const Product&)>& visit) {
  const auto kinds = layouts_for(product.b_shape(), product.trans_batch_b);
  const bool takes_all = !is_thinned() || element_count(product.b_shape()) <= 1 << 16;
  Thinner forms(takes_all ? 1 : static_cast<int>(kinds.size()) + 1, describe(product));
  for (std::size_t form = 0; form <= kinds.size(); ++form) {
    product.packed = form == kinds.size();
    product.weights_layout.kind = product.packed ? mxfp4::Layout::standard : kinds[form];
    if (forms.keeps_next()) traced(visit, product);
  }
}

void expect_in_each_form(const Target& target, const Product& product) {
  expect_in_each_form(target, product, reference(product));
}

void expect_in_each_form(const Target& target, const Product& product, const Reference& expected) {
  for_each_form_of_weights(
      product, [&](const Product& form) { EXPECT_TRUE(is_correct(target, form, expected)); });
}

void expect_all_in_each_form(const Target& target, const Product& product, double expected) {
  for_each_form_of_weights(
      product, [&](const Product& form) { EXPECT_TRUE(gives_all(target, form, expected)); });
}

void for_each_mxfp4_route(Values values, const std::function<void(const Product&)>& visit) {
  const auto visit_some = thinned(visit);
  for (std::size_t i = 0; i < kMxfp4Regimes.size(); ++i) {
    SCOPED_TRACE(kMxfp4Regimes[i].name);
    for (std::size_t j = 0; j < kModes.size(); ++j) {
      Product product =
          make_mxfp4_product(kMxfp4Regimes[i], values, kModes[j], kTypes[(i + j) % kTypes.size()]);
      const auto kinds = layouts_for(product.b_shape());
      product.weights_layout.kind = kinds[(i / 2 + j) % kinds.size()];
      traced(visit_some, product);
      product.packed = true;
      traced(visit_some, product);
    }
  }
}

}  // namespace tilemul::test
