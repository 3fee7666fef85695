// How each mode rounds A inside a product. Identity weights bring the rounded values out.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(QuantizedA, without_webgpu(mxfp4_target_names()));

// Each sum has one term: a small integer times a scale, which f32 rounds at most once.
void expect_rounded_to(const Target& target, const Array& a, QuantizeA mode, const Array& rounded) {
  Product product = mxfp4_product(a, quantized(identity(a.shape[1])), mode);
  for (const bool packed : {false, true}) {
    product.packed = packed;
    EXPECT_TRUE(gives(target, product, rounded));
  }
}

void expect_definition(const Target& target, const Array& a, QuantizeA mode) {
  expect_rounded_to(target, a, mode, as_multiplied(a, 1, mode));
}

Array block_of(std::vector<double> values) {
  values.resize(kBlock);
  return {{1, kBlock}, std::move(values)};
}

TEST_P(QuantizedA, Int8TiesGoToEven) {
  expect_rounded_to(target_, block_of({-127, 0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 125.5, 126.5, 0.75}),
                    QuantizeA::int8, block_of({-127, 0, 2, 2, 0, -2, -2, 126, 126, 1}));
}

TEST_P(QuantizedA, Mxfp4UsesTheEvenRuleAndTiesGoToEven) {
  expect_rounded_to(target_, block_of({0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -6.5}),
                    QuantizeA::mxfp4, block_of({0, 1, 1, 2, 2, 4, 4, -6}));
  expect_rounded_to(target_, block_of({7, 0.5, 1.5, -5}), QuantizeA::mxfp4,
                    block_of({8, 0, 2, -4}));
}

// Multiplying by the reciprocal of the scale lands on the other side of many of these ties.
TEST_P(QuantizedA, Int8DividesByItsScale) {
  Random random(1);
  Array a = filled({300, 2 * kBlock}, 0);
  change_blocks(a, 1, [&](Block block) {
    const double largest = random.reals({}, DType::f32, 0.1, 100).values[0];
    const double scale = round_to(DType::f32, largest / 127);
    for (double& value : block) {
      const double tie = (static_cast<double>(random.between(-127, 126)) + 0.5) * scale;
      value = decode(DType::f32, encode(DType::f32, tie) + random.between(-1, 1));
    }
    block[random.between(0, kBlock - 1)] = largest;
  });
  expect_definition(target_, a, QuantizeA::int8);
}

// A subnormal scale is coarse: up to 63 steps give 0, and up to 190 a scale that needs the clamp.
TEST_P(QuantizedA, Int8ClampsOrVanishesWhenItsScaleUnderflows) {
  Random random(1);
  Array a = filled({400, kBlock}, 0);
  double largest = 0;
  change_blocks(a, 1, [&](Block block) {
    largest += 0x1p-149;
    std::ranges::copy(random.reals({kBlock}, DType::f32, -largest, largest).values, block.begin());
    block[3] = largest;
    block[20] = -largest;
  });
  Array rounded = as_multiplied(a, 1, QuantizeA::int8);
  ASSERT_EQ(rounded.at(62, 3), 0);
  ASSERT_EQ(rounded.at(189, 20), -127 * 0x1p-149);
  expect_rounded_to(target_, a, QuantizeA::int8, rounded);
}

TEST_P(QuantizedA, EachBlockHasItsOwnScaleOverTheWholeRange) {
  for (const QuantizeA mode : kQuantizedModes) {
    for (const DType type : kTypes) {
      const auto [least, most] = type == DType::f16 ? std::pair{-24, 15} : std::pair{-149, 127};
      for (const int m : {1, 3, 200}) {
        Random random(m);
        Array a = random.reals({m, 3 * kBlock});
        change_blocks(a, 1, [&, low = least, high = most](Block block) {
          const double size = std::ldexp(1, random.between(low, high));
          for (double& value : block) value *= size;
        });
        expect_definition(target_, converted(a, type), mode);
      }
    }
  }
}

TEST_P(QuantizedA, EveryFiniteSixteenBitValue) {
  for (const QuantizeA mode : kQuantizedModes) {
    for (const DType type : {DType::bf16, DType::f16}) {
      // From here on, the even rule rounds a block's largest value beyond f32.
      const std::uint32_t end = encode(type, type == DType::bf16 ? 0x1.cp127 : kInf);
      Array a = filled({end / kBlock, kBlock}, 0, type);
      // Neighbours are far apart, so that a block spans a few powers of two.
      const std::uint32_t step = type == DType::bf16 ? 17 : 131;
      for (std::uint32_t i = 0; i < end; ++i) {
        a.values[i] = (i % 3 == 0 ? -1 : 1) * decode(type, i * step % end);
      }
      expect_definition(target_, a, mode);
    }
  }
}

// Sums of these would saturate or wrap in 16 bits, with or without an offset on the weights.
TEST_P(QuantizedA, TheLargestIntegersDoNotOverflow) {
  for (const auto& [mode, largest] : {std::pair{QuantizeA::int8, 127}, {QuantizeA::mxfp4, 6}}) {
    for (const int m : {1, 2, 7, 35}) {
      for (const int k : {32, 2880}) {
        Array a = filled({m, k}, largest);
        for (int i = k; i < m * k; ++i) {
          if (i / k % 3 == 1 || (i / k % 3 == 2 && i % 2 == 0)) a.values[i] = -largest;
        }
        Mxfp4Array weights = filled_weights({16, k}, kCodeOfSix, 128);
        for (int i = 0; i < 16 * k; ++i) {
          if (i / k % 3 == 1 || (i / k % 3 == 2 && i % 2 == 0)) weights.codes[i] += kSignOfCode;
        }
        const Product product = mxfp4_product(a, weights, mode);
        const Reference sums = reference(product);
        ASSERT_EQ(sums.values[1], -12 * largest * k);
        for_each_form_of_weights(product, [&](const Product& form) {
          EXPECT_TRUE(gives(target_, form, {sums.shape, sums.values}));
        });
      }
    }
  }
}

// Quantising inside the call is the same operation as quantising first.
TEST_P(QuantizedA, Mxfp4AgreesWithTheQuantizer) {
  const Array a = Random(1).reals({37, 96}, DType::bf16, -9, 9);
  const auto stored = Mxfp4Operand::awaiting(target_, quantized(a));
  const Operand rounded(target_, a.shape, DType::f32);
  mxfp4::quantize(target_.context, Operand(target_, a).view(), stored.view());
  mxfp4::dequantize(target_.context, stored.view(), rounded.view());
  expect_rounded_to(target_, a, QuantizeA::mxfp4, rounded.fetch());
}

}  // namespace
}  // namespace tilemul::test
