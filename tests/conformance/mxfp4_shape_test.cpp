// Products with MXFP4 weights of every kind of shape and stride.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Shapes);

// `options` gives everything but the operands and the mode.
void expect_exact_in_each_mode(const Target& target, const Shape& a, const Shape& b,
                               Product options = {}) {
  Random random(1);
  options.a.shape = a;
  options.trans_b = true;
  options.weights = random_weights(random, b, kWholeScales);
  for (const QuantizeA mode : target.modes) {
    options.quantize_a = mode;
    options.a = lossless_integers(random, a, options.k_axis(), mode);
    expect_in_each_form(target, options);
  }
}

// Ones show a missing or extra term at a glance. Only the integers show a misplaced one.
void expect_counts_its_terms(const Target& target, int m, int n, int k) {
  for (const QuantizeA mode : target.modes) {
    const double a = mode == QuantizeA::int8 ? 127 : 1;
    Product product = mxfp4_product(filled({m, k}, a), filled_weights({n, k}), mode);
    // This leaves 0xFF after the data and the scales, where a guard page would otherwise be.
    product.weights_layout.data = product.weights_layout.scales = {.shift = 256};
    expect_all_in_each_form(target, product, a * k);
  }
  expect_exact_in_each_mode(target, {m, k}, {n, k});
}

TEST_P(Mxfp4Shapes, KNeedOnlyBeAMultipleOfTheBlock) {
  for (const int m : {1, 33}) {
    for (const int k : {32, 288, 2880}) expect_counts_its_terms(target_, m, 32, k);
  }
}

TEST_P(Mxfp4Shapes, NNeedNotFillAPanel) {
  for (const int n : {1, 4, 32, 33, 96}) expect_counts_its_terms(target_, 1, n, 1024);
}

TEST_P(Mxfp4Shapes, EachPartOfALongSumUsesItsOwnScales) {
  Mxfp4Array weights = filled_weights({32, 8192});
  for (std::size_t i = 0; i < weights.scales.size(); ++i) weights.scales[i] += i % 256 / 64;
  target_.context.set_num_threads(4);
  for (const int m : {1, 33}) {
    for (const QuantizeA mode : target_.modes) {
      const int a = mode == QuantizeA::int8 ? 127 : 1;
      expect_all_in_each_form(target_, mxfp4_product(filled({m, 8192}, a), weights, mode),
                              30720 * a);
    }
  }
}

TEST_P(Mxfp4Shapes, EveryRegimeInEveryForm) {
  target_.context.set_num_threads(3);
  Thinner thinner = thinner_beside_forms();
  for (const Regime& regime : kMxfp4Regimes) {
    SCOPED_TRACE(regime.name);
    for (const QuantizeA mode : target_.modes) {
      if (!thinner.keeps_next()) continue;
      expect_in_each_form(target_, make_mxfp4_product(regime, Values::integers, mode, DType::bf16));
    }
  }
}

TEST_P(Mxfp4Shapes, Vectors) {
  expect_exact_in_each_mode(target_, {192}, {48, 192});
  expect_exact_in_each_mode(target_, {192}, {2, 16, 192});
  expect_exact_in_each_mode(target_, {37, 96}, {96});
  expect_exact_in_each_mode(target_, {2, 5, 96}, {96});
  expect_exact_in_each_mode(target_, {96}, {96});
}

TEST_P(Mxfp4Shapes, AVectorOfWeightsNeedsNoFlag) {
  Random random(1);
  for (const QuantizeA mode : target_.modes) {
    const Array a = lossless_integers(random, {5, 96}, 1, mode);
    Product product = mxfp4_product(a, random_weights(random, {96}, kWholeScales), mode);
    product.trans_b = false;
    expect_in_each_form(target_, product);
  }
}

TEST_P(Mxfp4Shapes, BatchesBroadcast) {
  expect_exact_in_each_mode(target_, {3, 5, 64}, {3, 16, 64});
  expect_exact_in_each_mode(target_, {3, 5, 64}, {16, 64});
  expect_exact_in_each_mode(target_, {5, 64}, {3, 16, 64});
  expect_exact_in_each_mode(target_, {2, 1, 5, 64}, {1, 3, 16, 64});
  expect_exact_in_each_mode(target_, {4, 1, 64}, {2, 1, 1, 64});
}

TEST_P(Mxfp4Shapes, FlagsMoveTheBlocksOfAWithK) {
  expect_exact_in_each_mode(target_, {64, 37}, {16, 64}, {.trans_a = true});
  expect_exact_in_each_mode(target_, {5, 3, 64}, {3, 16, 64}, {.trans_batch_a = true});
  expect_exact_in_each_mode(target_, {64, 3, 5}, {3, 16, 64},
                            {.trans_a = true, .trans_batch_a = true});
}

TEST_P(Mxfp4Shapes, TransBatchB) {
  expect_exact_in_each_mode(target_, {3, 5, 96}, {19, 3, 96}, {.trans_batch_b = true});
  expect_exact_in_each_mode(target_, {16, 2, 64}, {19, 16, 64}, {.trans_batch_b = true});
  expect_exact_in_each_mode(target_, {2, 1, 5, 32}, {7, 2, 3, 32}, {.trans_batch_b = true});
}

TEST_P(Mxfp4Shapes, EmptyResults) {
  expect_exact_in_each_mode(target_, {0, 64}, {16, 64});
  expect_exact_in_each_mode(target_, {5, 64}, {0, 64});
  expect_exact_in_each_mode(target_, {0, 5, 64}, {0, 16, 64});
  expect_exact_in_each_mode(target_, {5, 64}, {0, 16, 64});
}

TEST_P(Mxfp4Shapes, WithoutTermsTheEpilogueStillApplies) {
  expect_exact_in_each_mode(target_, {5, 0}, {16, 0});
  expect_exact_in_each_mode(target_, {0}, {0});
  expect_exact_in_each_mode(target_, {2, 35, 0}, {2, 19, 0},
                            {.bias = Random(1).integers({19}), .activation = Activation::relu});
}

TEST_P(Mxfp4Shapes, StridedRowsAndScales) {
  constexpr int kN = 37;
  constexpr int kBlocks = 9;
  const std::vector<Mxfp4Layout> layouts = {
      {.scales = {{1, kN}}},  // column-major
      {.scales = {{3 * kBlocks + 1, 3}}},
      {.data = {{-16 * kBlocks, 1}}, .scales = {{-kBlocks, -1}}},
      {.data = {{16 * kBlocks + 5, 1}}, .scales = {{kBlocks + 2, 1}}},
      {.kind = mxfp4::Layout::gguf, .data = {{17 * kBlocks + 3, 1}}},
      {.kind = mxfp4::Layout::gguf, .data = {{-17 * kBlocks, 1}}},
      {.kind = mxfp4::Layout::nvidia, .data = {{32 * kBlocks, 1}}}};
  for (const QuantizeA mode : target_.modes) {
    for (const int m : {1, 4, 35}) {
      Product product =
          make_mxfp4_product({"strided", 1, m, kN, kBlocks * kBlock}, Values::integers, mode);
      const Reference expected = reference(product);
      for (const Mxfp4Layout& layout : layouts) {
        product.weights_layout = layout;
        for (const bool packed : {false, true}) {
          product.packed = packed;
          EXPECT_TRUE(is_correct(target_, product, expected));
        }
      }
    }
  }
}

// A batch shares B, and can fold into the rows, only if it shares both the codes and the scales.
TEST_P(Mxfp4Shapes, CodesAndScalesMayEachRepeatAlone) {
  for (const QuantizeA mode : target_.modes) {
    for (const bool repeat_codes : {false, true}) {
      Random random(1);
      Mxfp4Array weights = random_weights(random, {3, 19, 64}, kWholeScales);
      std::vector<std::uint8_t>& repeated = repeat_codes ? weights.codes : weights.scales;
      const std::size_t period = repeated.size() / 3;
      for (std::size_t i = period; i < repeated.size(); ++i) repeated[i] = repeated[i - period];
      Product product =
          mxfp4_product(lossless_integers(random, {3, 5, 64}, 2, mode), weights, mode);
      product.weights_layout =
          repeat_codes ? Mxfp4Layout{.data = {{0, 32, 1}}} : Mxfp4Layout{.scales = {{0, 2, 1}}};
      for (const bool packed : {false, true}) {
        product.packed = packed;
        EXPECT_TRUE(is_correct(target_, product));
      }
    }
  }
}

TEST_P(Mxfp4Shapes, OneScaleMayServeAllTheBlocks) {
  for (const QuantizeA mode : target_.modes) {
    Random random(1);
    const Array a = lossless_integers(random, {3, 320}, 1, mode);
    Product product = mxfp4_product(a, random_weights(random, {37, 320}, {129, 129}), mode);
    product.weights_layout.scales.strides = {0, 0};
    EXPECT_TRUE(is_correct(target_, product));
  }
}

}  // namespace
}  // namespace tilemul::test
