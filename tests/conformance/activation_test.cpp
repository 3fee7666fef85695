// Each activation is within a few ulp of f32, scaled by its conditioning, over the whole range.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Activations);

// A product whose sums are exactly `values`.
Product applied_to(const std::vector<double>& values, Activation activation) {
  return {.a = filled({1, 1}, 1),
          .b = converted({{1, std::ssize(values)}, values}, DType::f32),
          .activation = activation};
}

TEST_P(Activations, AccurateFromTheCentreToTheTails) {
  Random random(1);
  for (const double reach : {1.0, 6.0, 16.0, 120.0}) {
    const Array x = random.reals({50001}, DType::f32, -reach, reach);
    for (const Activation activation : kActivations) {
      EXPECT_TRUE(is_correct(target_, applied_to(x.values, activation)));
    }
  }
}

// A prime step through the bit patterns visits every exponent, subnormals and NaN among them.
TEST_P(Activations, AccurateAtEveryMagnitude) {
  std::vector<double> x;
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 40009) {
    x.push_back(decode(DType::f32, bits));
  }
  x.push_back(std::numeric_limits<float>::max());
  x.push_back(std::numeric_limits<float>::lowest());
  for (const Activation activation : kActivations) {
    EXPECT_TRUE(is_correct(target_, applied_to(x, activation)));
  }
}

// Those of the form x * gate(x) are -Inf * 0 at -Inf.
TEST_P(Activations, SpecialValuesFollowTheFormulas) {
  const auto expect = [&](Activation activation, const std::vector<double>& expected) {
    EXPECT_TRUE(gives(target_, applied_to({-kInf, 0, kInf, kNan}, activation), {{1, 4}, expected}));
  };
  expect(Activation::relu, {0, 0, kInf, kNan});
  expect(Activation::gelu, {kNan, 0, kInf, kNan});
  expect(Activation::gelu_tanh, {kNan, 0, kInf, kNan});
  expect(Activation::silu, {kNan, 0, kInf, kNan});
  expect(Activation::sigmoid, {0, 0.5, 1, kNan});
  expect(Activation::tanh, {-1, 0, 1, kNan});
}

TEST_P(Activations, ComeAfterTheBiasAndBeforeTheRounding) {
  for (const Activation activation : kActivations) {
    for (const DType type : kTypes) {
      for (const Regime& regime : {Regime{"column", 1, 37, 1, 9}, Regime{"panels", 1, 41, 37, 9}}) {
        Product product = make_product(regime, Values::integers, type);
        product.alpha = 0.25F;
        product.bias = Random(1).integers({regime.n}, type);
        product.activation = activation;
        EXPECT_TRUE(is_correct(target_, product));
      }
    }
  }
}

}  // namespace
}  // namespace tilemul::test
