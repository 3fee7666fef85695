// Every route, at sizes that cross its blocks.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Regimes);

// `adjust` completes the product, whose reference then serves every form of B.
void expect_correct_everywhere(const Target& target, Values values, DType type,
                               const std::function<void(Product&, const Shape& y)>& adjust) {
  Thinner regimes = thinner_beside_forms(name_of(type));
  for (const Regime& regime : kRegimes) {
    if (!regimes.keeps_next()) continue;
    SCOPED_TRACE(regime.name);
    Product product = make_product(regime, values, type);
    adjust(product, reference_shape(product));
    const Reference expected = reference(product);
    for_each_form_of_b(
        product, [&](const Product& form) { EXPECT_TRUE(is_correct(target, form, expected)); });
  }
}

TEST_P(Regimes, ExactOnSmallIntegers) {
  for (const DType type : kTypes) {
    expect_correct_everywhere(target_, Values::integers, type,
                              [](Product& product, const Shape&) { product.y_type = DType::f32; });
  }
}

// A result that passed through Y's type between blocks of K would be rounded more than once.
TEST_P(Regimes, InputsAreNotRoundedAndYIsRoundedOnce) {
  for (const DType type : kTypes) {
    expect_correct_everywhere(target_, Values::reals, type,
                              [](Product& product, const Shape&) { product.alpha = 0.3F; });
  }
}

TEST_P(Regimes, SixteenBitWeightsDoNotRoundAnF32Input) {
  expect_correct_everywhere(target_, Values::reals, DType::f32, [](Product& product, const Shape&) {
    product.b = converted(product.b, DType::bf16);
  });
}

TEST_P(Regimes, BiasAndActivationComeOnceAfterTheWholeSum) {
  expect_correct_everywhere(target_, Values::integers, DType::f16,
                            [](Product& product, const Shape& y) {
                              product.alpha = -0.25F;
                              product.bias = Random(1).integers({y.back()}, DType::bf16);
                              product.beta = 2;
                              product.activation = Activation::relu;
                            });
}

// Partial sums kept in Y would overwrite the bias before it is read.
TEST_P(Regimes, AccumulatesInPlace) {
  expect_correct_everywhere(target_, Values::integers, DType::f32,
                            [](Product& product, const Shape& y) {
                              product.alpha = 0.5F;
                              product.bias = Random(1).integers(y);
                              product.beta = -3;
                              product.in_place = true;
                              product.y_layout = padded(y, 3);
                            });
}

TEST_P(Regimes, TransposedInputAndColumnMajorResult) {
  expect_correct_everywhere(target_, Values::integers, DType::f32,
                            [](Product& product, const Shape& y) {
                              product.a = transposed(product.a);
                              product.trans_a = true;
                              product.bias = Random(1).integers({y.end()[-2], 1});
                              product.y_layout.strides = dense_strides(y);
                              product.y_layout.strides.end()[-1] = y.end()[-2];
                              product.y_layout.strides.end()[-2] = 1;
                            });
}

TEST_P(Regimes, LargeInEveryDimension) {
  const int shrink = std::max(thinning() / 3, 1);
  const Product product =
      make_product({"large", 1, 517 / shrink, 1031 / shrink, 523}, Values::integers);
  const Reference expected = reference(product);
  for_each_form_of_b(
      product, [&](const Product& form) { EXPECT_TRUE(is_correct(target_, form, expected)); });
}

TEST_P(Regimes, EveryNumberOfRowsUpToSeventy) {
  for (int m = 1; m <= 70; ++m) {
    Product product = make_product({"rows", 1, m, 101, 67}, Values::integers, kTypes[m % 3]);
    product.y_type = DType::f32;
    for_each_form_of_b(product,
                       [&](const Product& form) { EXPECT_TRUE(is_correct(target_, form)); });
  }
}

}  // namespace
}  // namespace tilemul::test
