// NaN and Inf propagate as IEEE says, and stay in their own row and column.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(SpecialValues);

TEST_P(SpecialValues, ACleanRowAmongNanRowsStaysClean) {
  for (const int k : {31, 33, 63, 65}) {
    for (const int clean : {0, 5, 6, 15, 16, 31}) {
      for (const int gap : {0, 3}) {
        Product product{.a = filled({32, k}, kNan, DType::bf16),
                        .b = filled({k, 64}, 1, DType::bf16),
                        .a_layout = padded({32, k}, gap)};
        Array expected = filled({32, 64}, kNan);
        std::fill_n(&product.a.at(clean, 0), k, 1);
        std::fill_n(&expected.at(clean, 0), 64, k);
        for_each_form_of_b(
            product, [&](const Product& form) { EXPECT_TRUE(gives(target_, form, expected)); });
      }
    }
  }
}

// The last element is where an edge that pads with zeros, or reads twice, would make a NaN.
TEST_P(SpecialValues, StayInTheirRowAndColumnOnEveryRoute) {
  int turn = 0;
  for (const Regime& regime : kRegimes) {
    for (const bool in_a : {true, false}) {
      Product product = make_product(regime, Values::integers, kTypes[turn++ % 3]);
      product.y_type = DType::f32;
      std::vector<double>& values = (in_a ? product.a : product.b).values;
      const std::int64_t lines = regime.batch * (in_a ? regime.m : regime.n);
      if (lines > 2) values.front() = kNan;
      values.back() = kInf;
      (in_a ? product.b : product.a).values.back() = -2;
      const Reference expected = reference(product);
      for_each_form_of_b(
          product, [&](const Product& form) { EXPECT_TRUE(is_correct(target_, form, expected)); });
    }
  }
}

TEST_P(SpecialValues, ZeroTimesInfinityIsNan) {
  for (const DType type : kTypes) {
    for (const Shape& a : {Shape{1, 1}, Shape{2, 1}, Shape{17, 1}, Shape{1}}) {
      for_each_form_of_b({.a = filled(a, 0, type), .b = filled({1, 2}, kInf, type)},
                         [&](const Product& form) { EXPECT_TRUE(gives_all(target_, form, kNan)); });
    }
  }
}

TEST_P(SpecialValues, InfinitiesOfOneSignAddUp) {
  for (const DType type : kTypes) {
    const Array infinite{{3}, {kInf, 0, -kInf}, type};
    const Array signs{{3}, {1, 1, -1}, type};
    EXPECT_TRUE(gives_all(target_, {.a = infinite, .b = signs}, kInf));
    EXPECT_TRUE(gives_all(target_, {.a = signs, .b = infinite}, kInf));
    EXPECT_TRUE(gives_all(target_, {.a = infinite, .b = filled({3}, 1, type)}, kNan));
  }
}

TEST_P(SpecialValues, AlphaOfZeroIsNoShortcut) {
  Product product{.a = filled({3, 5}, 1), .b = filled({5, 2}, 1), .alpha = 0};
  product.a.at(0, 4) = kNan;
  product.a.at(1, 0) = kInf;
  const Array expected{{3, 2}, {kNan, kNan, kNan, kNan, 0, 0}};
  for_each_form_of_b(product,
                     [&](const Product& form) { EXPECT_TRUE(gives(target_, form, expected)); });
}

TEST_P(SpecialValues, BetaOfZeroIgnoresNanInTheBias) {
  for (const auto& [m, n, k] : {std::array{1, 1, 1}, {2, 2, 2}, {17, 33, 5}, {1, 65, 300}}) {
    for (const bool in_place : {false, true}) {
      for_each_form_of_b(
          {.a = filled({m, k}, 1),
           .b = filled({k, n}, 1),
           .bias = filled({m, n}, kNan),
           .beta = 0,
           .in_place = in_place},
          [&, sum = k](const Product& form) { EXPECT_TRUE(gives_all(target_, form, sum)); });
    }
  }
}

TEST_P(SpecialValues, ANanInTheBiasStaysInItsElement) {
  for (const DType type : kTypes) {
    Product product = make_product({"rows", 1, 7, 19, 5}, Values::integers, type);
    product.bias = filled({7, 19}, 1, type);
    product.bias->at(3, 18) = kNan;
    product.bias->at(6, 0) = -kInf;
    EXPECT_TRUE(is_correct(target_, product));
  }
}

}  // namespace
}  // namespace tilemul::test
