// MXFP4 to floats: the exact value, rounded once.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Dequantize);

Array dequantized(const Target& target, const Mxfp4Array& weights, DType type,
                  const Mxfp4Layout& from = {}, const Layout& to = {}) {
  const Operand result(target, weights.shape, type, to);
  mxfp4::dequantize(target.context, Mxfp4Operand(target, weights, from).view(), result.view());
  return result.fetch();
}

TEST_P(Mxfp4Dequantize, TheSixteenCodes) {
  Mxfp4Array weights = filled_weights({1, kBlock}, 0);
  for (int code = 0; code < 16; ++code) weights.code(0, code) = code;
  Array expected{weights.shape, {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6}};
  expected.values.resize(kBlock);
  for (const DType type : kTypes)
    EXPECT_TRUE(same_bits(dequantized(target_, weights, type), expected));
}

TEST_P(Mxfp4Dequantize, TheEndsOfTheRange) {
  struct Case {
    DType type;
    int code;
    int scale;
    double value;
  };
  for (const auto& [type, code, scale, value] : {Case{DType::f32, 1, 0, 0x1p-128},
                                                 {DType::f32, 3, 254, 0x1.8p127},
                                                 {DType::f32, 4, 254, kInf},
                                                 {DType::f32, 8, 254, -0.0},
                                                 {DType::f32, 0, 255, kNan},
                                                 {DType::bf16, 3, 0, 0x1.8p-127},
                                                 {DType::f16, 1, 143, 32768},
                                                 {DType::f16, 10, 143, -kInf},
                                                 {DType::f16, 3, 103, 0x1p-23},
                                                 {DType::f16, 9, 103, -0.0},
                                                 {DType::f16, 7, 100, 0x1p-24}}) {
    EXPECT_TRUE(same_bits(dequantized(target_, filled_weights({kBlock}, code, scale), type),
                          filled({kBlock}, value)))
        << name_of(type) << ", code " << code << ", scale " << scale;
  }
}

TEST_P(Mxfp4Dequantize, EveryCodeWithEveryScaleInEveryPlaceOfABlock) {
  Mxfp4Array weights = filled_weights({256, 16 * kBlock});
  for (int scale = 0; scale < 256; ++scale) {
    for (int block = 0; block < 16; ++block) {
      weights.scale(scale, block) = scale;
      for (int lane = 0; lane < kBlock; ++lane) {
        weights.code(scale, block * kBlock + lane) = (block + lane + lane / 16) % 16;
      }
    }
  }
  for (const DType type : kTypes) {
    const Array expected = converted(exact_values(weights), type);
    for (const mxfp4::Layout kind : kMxfp4Layouts) {
      EXPECT_TRUE(same_bits(dequantized(target_, weights, type, {kind}), expected))
          << name_of(kind) << " to " << name_of(type);
    }
  }
}

TEST_P(Mxfp4Dequantize, ReadsAnyLayoutAndWritesAnyStrides) {
  for (const std::uint64_t seed : seeds(300)) {
    Random random(seed);
    const Shape shape = random_weights_shape(random);
    const Mxfp4Array weights =
        random_weights(random, shape, random.one_in(3) ? kEveryScale : kModelScales);
    const DType type = random.pick(kTypes);
    const Mxfp4Layout from = random_layout(random, shape, random.pick(layouts_for(shape)));
    const Layout to = random_layout(random, shape, Access::write);
    ASSERT_TRUE(same_bits(dequantized(target_, weights, type, from, to),
                          converted(exact_values(weights), type)))
        << "seed " << seed << ", " << describe(shape, from);
  }
}

}  // namespace
}  // namespace tilemul::test
