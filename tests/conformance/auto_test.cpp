// quantize_a = auto may round A to int8, or A and the weights to bf16.
#include "harness/invariance.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/random_product.hpp"
#include "harness/scaled_products.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_GATHER_TARGETS(Auto);

// The weights of a format are exact in f32 or rounded to it, and ties go away from zero.
Array weights_in_bf16(const Product& product) {
  if (product.weights) return exact_values(*product.weights);
  if (!product.blocks && !product.scaled) return product.b;
  Array weights = converted(
      product.scaled ? exact_values(*product.scaled) : exact_values(*product.blocks), DType::f32);
  for (double& value : weights.values) value = round_to(DType::bf16, value * (1 + 0x1p-40));
  return weights;
}

Reference in_bf16(Product product) {
  product.a = converted(product.a, DType::bf16);
  product.b = weights_in_bf16(product);
  product.weights.reset();
  product.blocks.reset();
  product.scaled.reset();
  return reference(product);
}

Reference in_mode(Product product, QuantizeA mode) {
  product.quantize_a = mode;
  return reference(product);
}

// The reference for the route that the call says it takes.
Reference as_explained(const Target& target, const Product& product) {
  const std::string plan = Call(target, product).explain();
  const std::string kernel = plan.substr(0, plan.find('\n'));
  if (kernel.find(" int8-") == kernel.find(' ')) return in_mode(product, QuantizeA::int8);
  const bool rounds = kernel.find(" bf16-") != std::string::npos;
  return rounds ? in_bf16(product) : in_mode(product, QuantizeA::none);
}

double error_of(const Array& result, const Reference& exact) {
  double squares = 0;
  for (std::size_t i = 0; i < result.values.size(); ++i)
    squares += std::pow(result.values[i] - exact.values[i], 2);
  return std::sqrt(squares);
}

TEST_P(Auto, EveryFormatIsRightAndNoLessAccurateThanInInt8) {
  std::vector<Product> products;
  for (const int m : {3, 49}) {
    const Regime regime{"rows", 1, m, 35, 544};
    products.push_back(make_mxfp4_product(regime, Values::reals, QuantizeA::automatic));
    for (const GgufFormat& format : gguf_formats()) {
      if (m > 3 || format.type == DType::q4_k)
        products.push_back(
            make_gguf_product(format.type, regime, Values::reals, QuantizeA::automatic));
    }
  }
  Thinner cases;
  bool packed = false;
  for (Product& product : products) {
    product.packed = packed = !packed;
    // Only AMX has a route of its own.
    if (!cases.keeps_next() ||
        (GetParam() != "amx" && product.blocks && product.blocks->type != DType::q4_k))
      continue;
    SCOPED_TRACE(describe(product));
    const bool takes_tiles = GetParam() == "amx" && product.a.shape[0] > 3;
    EXPECT_THAT(Call(target_, product).explain(),
                ::testing::HasSubstr(takes_tiles ? "amx bf16-" : " int8-"));
    EXPECT_TRUE(is_correct(target_, product, as_explained(target_, product)));

    const Reference exact = in_mode(product, QuantizeA::none);
    const double error = error_of(run(target_, product), exact);
    product.quantize_a = QuantizeA::int8;
    EXPECT_LE(error, error_of(run(target_, product), exact));
  }
}

TEST_P(Auto, SideArraysTakeTheSameRoutesAndFp8StaysInFloats) {
  Thinner cases;
  bool packed = false;
  for (const ScaledKind kind : kScaledKinds) {
    for (const int m : {3, 49}) {
      const bool is_fp8 = kind.type == DType::fp8;
      const bool rounds = m > 3 && (GetParam() == "amx" || (GetParam() == "avx512-bf16" && is_fp8));
      const bool is_kept = cases.keeps_next() || (rounds && is_fp8);
      if (!is_kept || (!rounds && kind.group != 128)) continue;
      Product product =
          make_scaled_product(kind, {"rows", 1, m, 35, 544}, Values::reals, QuantizeA::automatic);
      // With these the weights are the same however often they are rounded to f32.
      if (kind.type != DType::nvfp4 && kind.has_modifiers)
        product.scaled->modifiers = {filled(product.scaled->scales.shape, 5)};
      product.packed = (packed = !packed) == (kind.group < 96);
      const char* usual = is_fp8 ? " f32-" : " int8-";
      EXPECT_THAT(Call(target_, product).explain(),
                  ::testing::HasSubstr(rounds ? GetParam() + " bf16-" : usual));
      EXPECT_TRUE(is_correct(target_, product, as_explained(target_, product)));
    }
  }
}

TEST_P(Auto, SpecialValuesAreAsInInt8) {
  Product product = make_gguf_product(DType::q4_1, {"rows", 1, 48, 17, 64}, Values::integers,
                                      QuantizeA::automatic);
  product.a.at(1, 3) = kInf;
  product.blocks->set_half(2, 0, kInf);
  // These NaNs have full payloads, which rounding must not carry out of.
  for (const int byte : {4 * 20, 4 * 20 + 1, 6 * 20 + 2, 6 * 20 + 3})
    product.blocks->bytes[byte] = 0xFF;
  EXPECT_TRUE(is_correct(target_, product, in_mode(product, QuantizeA::int8)));
}

// The experts' rows are on both sides of where AMX changes its route.
TEST_P(Auto, ExpertsGiveTheBitsOfTheirOwnProductsOnAnyThreads) {
  Random random(1);
  Product gather =
      gguf_product(random.reals({53, 288}), random_blocks(random, DType::q8_0, {2, 33, 288}),
                   QuantizeA::automatic);
  gather.index = Index{Shape(53, 0)};
  std::fill_n(gather.index->entries.begin(), 3, 1);
  gather.packed = true;
  const Call call(target_, gather);
  const Array all_rows = call.result();
  for (const auto& [expert, begin, end] : {std::array{1, 0, 3}, {0, 3, 53}}) {
    const Operand y(target_, {end - begin, 33}, DType::f32);
    matmul(target_.context, Operand(target_, sliced(gather.a, 0, begin, end)).view(),
           call.packed()[expert], y.view(), call.options);
    EXPECT_TRUE(same_bits(y.fetch(), sliced(all_rows, 0, begin, end)));
  }
  expect_same_bits_on_any_threads(target_, gather);
  expect_stated_workspace_is_enough(target_, gather);
}

TEST_P(Auto, FloatWeightsMayRoundAOnlyIfTheyAreBf16) {
  Thinner cases;
  for (const Regime& regime : {Regime{"row", 1, 1, 70, 131}, Regime{"few rows", 1, 9, 140, 301},
                               Regime{"few on wide", 1, 5, 130, 258}, Regime{"many", 1, 70, 45, 67},
                               Regime{"narrow", 1, 130, 3, 260}, Regime{"column", 1, 40, 1, 99}}) {
    for (const DType type : kTypes) {
      if (!cases.keeps_next() || (type != DType::bf16 && regime.m != 70)) continue;
      Product plain = make_product(regime, Values::reals, type);
      plain.a = Random(1).reals(plain.a.shape, regime.m % 2 == 0 ? DType::f32 : DType::f16);
      plain.y_type = DType::f32;
      for_each_form_of_b(plain, [&](Product product) {
        const Array unrounded = run(target_, product);
        product.quantize_a = QuantizeA::automatic;
        if (type == DType::bf16) {
          EXPECT_TRUE(is_correct(target_, product, as_explained(target_, product)));
        } else {
          EXPECT_TRUE(same_bits(run(target_, product), unrounded));
        }
      });
    }
  }
}

}  // namespace
}  // namespace tilemul::test
