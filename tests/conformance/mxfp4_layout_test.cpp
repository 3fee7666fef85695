// The four layouts of MXFP4: their sizes, their offsets, and conversion between them.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Layouts);

using Kind = mxfp4::Layout;

::testing::AssertionResult converts(const Target& target, const Mxfp4Array& weights,
                                    const Mxfp4Layout& from, const Mxfp4Layout& to) {
  const auto result = Mxfp4Operand::awaiting(target, weights, to);
  mxfp4::convert(target.context, Mxfp4Operand(target, weights, from).view(), result.view());
  return result.is_as_awaited() << "\nfrom " << describe(weights.shape, from);
}

TEST(Mxfp4Storage, OfAnExpertLayer) {
  struct Case {
    Kind kind;
    Shape data;
    Shape scales;
  };
  for (const auto& [kind, data, scales] : {Case{Kind::standard, {32, 2880, 1440}, {32, 2880, 90}},
                                           {Kind::gguf, {32, 2880, 1530}, {32, 0, 0}},
                                           {Kind::aiter, {32, 2880, 1440}, {32, 3072, 96}},
                                           {Kind::nvidia, {32, 2880, 1440}, {32, 2944, 92}}}) {
    const mxfp4::Storage storage = mxfp4::storage(kind, {32, 2880, 2880});
    EXPECT_EQ(storage.data, Dims(data)) << name_of(kind);
    EXPECT_EQ(storage.scales, Dims(scales)) << name_of(kind);
  }
}

TEST(Mxfp4Storage, AroundEachMultipleOfThePadding) {
  for (const std::int64_t k : {0, 32, 64, 128, 160, 256, 320, 1 << 30}) {
    std::vector<Shape> shapes = {{k}};
    for (const int n : {0, 1, 16, 127, 128, 129, 256, 272, 1 << 30}) shapes.push_back({n, k});
    for (const Shape& shape : shapes) {
      for (const Kind kind : layouts_for(shape)) {
        const mxfp4::Storage storage = mxfp4::storage(kind, shape);
        EXPECT_EQ(storage.data, Dims(data_shape(shape, {kind}))) << describe(shape, {kind});
        EXPECT_EQ(storage.scales, Dims(scales_shape(shape, {kind}))) << describe(shape, {kind});
      }
    }
  }
}

// The offsets are literals, so they check the harness as well as the library.
TEST_P(Mxfp4Layouts, OneElementAndItsScaleLieAtKnownOffsets) {
  Mxfp4Array weights = filled_weights({192, 576}, 0, 1);
  weights.code(179, 429) = 5;
  weights.scale(179, 13) = 200;
  struct Case {
    Kind kind;
    int code_offset;
    int code_byte;
    int scale_offset;
  };
  for (const auto& [kind, code_offset, code_byte, scale_offset] :
       {Case{Kind::standard, 51766, 0x50, 3235},
        {Kind::gguf, 55009, 0x05, 54995},
        {Kind::aiter, 54070, 0x50, 4175},
        {Kind::nvidia, 51766, 0x50, 4405}}) {
    const Mxfp4Bytes bytes = encode(weights, {kind});
    EXPECT_EQ(bytes.data[code_offset], code_byte) << name_of(kind);
    EXPECT_EQ((kind == Kind::gguf ? bytes.data : bytes.scales)[scale_offset], 200) << name_of(kind);
    EXPECT_TRUE(converts(target_, weights, {}, {kind}));
  }
}

TEST_P(Mxfp4Layouts, EachConvertsToEachWithoutLoss) {
  for (const Shape& shape : {Shape{16, 64}, Shape{256, 256}, Shape{272, 576}, Shape{2, 48, 320},
                             Shape{129, 160}, Shape{1, 32}, Shape{96}}) {
    Random random(1);
    const Mxfp4Array weights = random_weights(random, shape, kEveryScale);
    for (const Kind from : layouts_for(shape)) {
      for (const Kind to : layouts_for(shape)) {
        for (const Guard guard : {Guard::after, Guard::before}) {
          const Layout side{.guard = guard};
          EXPECT_TRUE(converts(target_, weights, {from, side, side}, {to, side, side}));
        }
      }
    }
  }
}

TEST_P(Mxfp4Layouts, ConvertBetweenAnyStridesAndPadding) {
  for (const std::uint64_t seed : seeds(400)) {
    Random random(seed);
    const Shape shape = random_weights_shape(random);
    const Mxfp4Layout from = random_layout(random, shape, random.pick(layouts_for(shape)));
    const Mxfp4Layout to = random_layout(random, shape, random.pick(layouts_for(shape)));
    ASSERT_TRUE(converts(target_, random_weights(random, shape, kEveryScale), from, to))
        << "seed " << seed;
  }
}

TEST_P(Mxfp4Layouts, PaddingNeverReachesAResult) {
  for (const QuantizeA mode : target_.modes) {
    for (const int m : {1, 5, 40}) {
      // Real values show whether the padding even changes the route that the sums take.
      Product product = make_mxfp4_product({"padded", 2, m, 48, 320}, Values::reals, mode);
      for (const auto& [kind, rows] :
           {std::pair{Kind::aiter, 256}, {Kind::aiter, 32}, {Kind::nvidia, 0}}) {
        product.weights_layout = {.kind = kind, .aiter_rows = rows, .padding = kScaleOfOne};
        ASSERT_TRUE(is_correct(target_, product));
        const Array expected = run(target_, product);
        for (const int padding : {0, 0xFE, 0xFF}) {
          product.weights_layout.padding = padding;
          EXPECT_TRUE(same_bits(run(target_, product), expected)) << describe(product);
        }
      }
    }
  }
}

TEST_P(Mxfp4Layouts, AViewOfTwoPointersIsDense) {
  Random random(1);
  const Mxfp4Array weights = random_weights(random, {2, 48, 192}, kEveryScale);
  for (const Kind kind : kMxfp4Layouts) {
    const Mxfp4Bytes bytes = encode(weights, {kind});
    const auto place = [&](const std::vector<std::uint8_t>& contents) {
      return target_.place(std::as_bytes(std::span(contents)), Guard::after, Access::read);
    };
    const auto data = place(bytes.data);
    const auto scales = place(bytes.scales);
    const auto result = Mxfp4Operand::awaiting(target_, weights);
    mxfp4::convert(
        target_.context,
        mxfp4::view(kind, data->data(), scales->data(), weights.shape, target_.context.device()),
        result.view());
    EXPECT_TRUE(result.is_as_awaited()) << name_of(kind);
  }
}

}  // namespace
}  // namespace tilemul::test
