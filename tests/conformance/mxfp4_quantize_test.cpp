// Floats to MXFP4, byte for byte against the scalar definition.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Quantize);

using mxfp4::Rule;

::testing::AssertionResult quantizes_to(const Target& target, const View& from, Rule rule,
                                        const Mxfp4Array& expected,
                                        const Mxfp4Layout& layout = {}) {
  const auto to = Mxfp4Operand::awaiting(target, expected, layout);
  mxfp4::quantize(target.context, from, to.view(), {.rule = rule});
  return to.is_as_awaited() << "\nby the rule " << name_of(rule);
}

void expect_definition_under_each_rule(const Target& target, const Array& array) {
  const Operand from(target, array);
  for (const Rule rule : kRules) {
    EXPECT_TRUE(quantizes_to(target, from.view(), rule, quantized(array, rule)))
        << "from " << name_of(array.type);
  }
}

// With one block to a row, the row of a wrong byte names its block.
Array as_blocks(std::vector<double> values, DType type) {
  const std::int64_t blocks = (std::ssize(values) + kBlock - 1) / kBlock;
  values.resize(blocks * kBlock);
  return {{blocks, kBlock}, std::move(values), type};
}

// The f32 that is `steps` representable values above a positive one, or the nearest finite one.
double stepped(double value, int steps) {
  const std::int64_t largest = encode(DType::f32, kInf) - 1;
  const std::int64_t bits = std::int64_t{encode(DType::f32, value)} + steps;
  return decode(DType::f32, std::clamp<std::int64_t>(bits, 0, largest));
}

TEST_P(Mxfp4Quantize, EachRuleDoublesTheScaleAtItsOwnThreshold) {
  struct Case {
    Rule rule;
    double largest;
    int scale;
    double decoded;
  };
  for (const auto& [rule, largest, scale, decoded] : {Case{Rule::floor, 4, 127, 4},
                                                      {Rule::floor, 7, 127, 6},
                                                      {Rule::floor, 7.5, 127, 6},
                                                      {Rule::even, 4, 127, 4},
                                                      {Rule::even, 6.5, 127, 6},
                                                      {Rule::even, 7, 128, 8},
                                                      {Rule::rceil, 4, 127, 4},
                                                      {Rule::rceil, 6, 127, 6},
                                                      {Rule::rceil, 6.5, 128, 6},
                                                      {Rule::ceil, 4, 127, 4},
                                                      {Rule::ceil, 5, 128, 4}}) {
    const Array block = as_blocks({largest}, DType::f32);
    const Mxfp4Array expected = quantized(block, rule);
    EXPECT_EQ(expected.scales[0], scale) << largest;
    EXPECT_EQ(exact_values(expected).values[0], decoded) << largest;
    EXPECT_TRUE(quantizes_to(target_, Operand(target_, block).view(), rule, expected)) << largest;
  }
}

TEST_P(Mxfp4Quantize, TiesGoToTheEvenCodeAndZerosKeepTheirSign) {
  const std::vector<double> ties = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6, 0.125, 0};
  const std::vector<int> codes = {0, 2, 2, 4, 4, 6, 6, 7, 0, 0};
  for (const DType type : kTypes) {
    Array blocks = filled({2, kBlock}, 0, type);
    Mxfp4Array expected = filled_weights(blocks.shape, 0);
    for (int i = 0; i < std::ssize(ties); ++i) {
      blocks.at(0, i) = ties[i];
      blocks.at(1, i) = -ties[i];
      expected.code(0, i) = codes[i];
      expected.code(1, i) = codes[i] + kSignOfCode;
    }
    EXPECT_TRUE(quantizes_to(target_, Operand(target_, blocks).view(), Rule::even, expected));
  }
}

TEST_P(Mxfp4Quantize, EveryFiniteSixteenBitValueAsTheLargestOfItsBlock) {
  for (const DType type : {DType::bf16, DType::f16}) {
    const std::uint32_t infinity = encode(type, kInf);
    Array blocks = filled({2 * std::int64_t{infinity}, kBlock}, 0, type);
    for (std::uint32_t row = 0; row < 2 * infinity; ++row) {
      const double value = decode(type, row / 2);
      blocks.at(row, row / 2 % kBlock) = row % 2 == 0 ? value : -value;
    }
    expect_definition_under_each_rule(target_, blocks);
  }
}

// By 64 times its size a value has become zero under every rule.
TEST_P(Mxfp4Quantize, EveryFiniteSixteenBitValueBesideLargerOnes) {
  for (const DType type : {DType::bf16, DType::f16}) {
    const std::uint32_t last = encode(type, kInf) - 1;
    std::vector<double> values;
    for (const double ratio : {1, 2, 4, 8, 16, 32, 64}) {
      for (std::uint32_t first = 0; first <= last; first += 15) {
        for (std::uint32_t bits = first; bits < first + 15; ++bits) {
          const double value = decode(type, std::min(bits, last));
          values.insert(values.end(), {-value, value});
        }
        const double larger = std::min(values.back() * ratio, decode(type, last));
        values.insert(values.end(), {0, larger});
      }
    }
    expect_definition_under_each_rule(target_, as_blocks(values, type));
  }
}

TEST_P(Mxfp4Quantize, F32AroundEachTieAtEachScale) {
  std::vector<double> values;
  for (int scale = 0; scale <= 253; ++scale) {
    for (const double tie : {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}) {
      // The wide steps are those that a detour through a 16-bit type would lose.
      for (const int steps : {0, 1, -1, 2, -2, 3, -3, 0xFFF, -0xFFF, 0x7FFF, -0x7FFF, 0x8000,
                              -0x8000, 0x10000, -0x10000}) {
        const double value = stepped(std::ldexp(tie, scale - kScaleOfOne), steps);
        values.insert(values.end(), {value, -value});
      }
      values.insert(values.end(), {0, stepped(std::ldexp(4, scale - kScaleOfOne), 0)});
    }
  }
  expect_definition_under_each_rule(target_, as_blocks(values, DType::f32));
}

TEST_P(Mxfp4Quantize, F32AroundEachThresholdOfEachRule) {
  Random random(1);
  std::vector<double> values;
  for (int power = -149; power <= 128; ++power) {
    for (const double threshold : {1.0, 1.5, 1.75}) {
      for (int steps = -4; steps <= 4; ++steps) {
        const double largest = stepped(std::ldexp(threshold, power), steps);
        Array block = random.reals({kBlock}, DType::f32, -largest, largest);
        block.values[random.between(0, kBlock - 1)] = random.one_in(2) ? largest : -largest;
        values.insert(values.end(), block.values.begin(), block.values.end());
      }
    }
  }
  expect_definition_under_each_rule(target_, as_blocks(values, DType::f32));
}

TEST_P(Mxfp4Quantize, ABlockOfZerosGetsScaleZero) {
  for (const DType type : kTypes) {
    for (const Rule rule : kRules) {
      for (const auto& [zero, code] : {std::pair{0.0, 0}, {-0.0, kSignOfCode}}) {
        EXPECT_TRUE(quantizes_to(target_, Operand(target_, filled({3, 288}, zero, type)).view(),
                                 rule, filled_weights({3, 288}, code, 0)));
      }
    }
  }
}

// Every third block holds one, so that the neighbours show whether it spreads.
TEST_P(Mxfp4Quantize, NanOrInfinityAnywhereMakesItsBlockNanWithZeroCodes) {
  for (const DType type : kTypes) {
    Array array = Random(1).reals({3, 3 * kBlock * kBlock}, type);
    for (int lane = 0; lane < kBlock; ++lane) {
      array.at(0, 3 * lane * kBlock + lane) = kNan;
      array.at(1, 3 * lane * kBlock + lane) = kInf;
      array.at(2, 3 * lane * kBlock + lane) = -kInf;
    }
    ASSERT_EQ(std::ranges::count(quantized(array).scales, kScaleOfNan), 3 * kBlock);
    expect_definition_under_each_rule(target_, array);
  }
}

// A rule that adds to the bits of the largest magnitude could carry a large payload away.
TEST_P(Mxfp4Quantize, EveryKindOfNanMakesItsBlockNan) {
  for (const DType type : kTypes) {
    const std::uint32_t infinity = encode(type, kInf);
    const std::uint32_t sign = encode(type, -0.0);
    const std::vector patterns = {infinity + 1, sign - 1, sign + infinity + 1, sign + (sign - 1)};
    const std::int64_t size = size_of(type);
    std::vector<std::byte> bytes(patterns.size() * kBlock * size);
    for (std::size_t row = 0; row < patterns.size(); ++row) {
      std::ranges::copy(std::as_bytes(std::span(&patterns[row], 1)).first(size),
                        &bytes[(row * kBlock + 9 * row) * size]);
    }
    const auto memory = target_.place(bytes, Guard::after, Access::read);
    const Shape shape{std::ssize(patterns), kBlock};
    const View from(memory->data(), type, shape, {}, target_.context.device());
    for (const Rule rule : kRules) {
      EXPECT_TRUE(quantizes_to(target_, from, rule, filled_weights(shape, 0, kScaleOfNan)));
    }
  }
}

TEST_P(Mxfp4Quantize, ReadsAnyStridesAndWritesAnyLayout) {
  for (const std::uint64_t seed : seeds(300)) {
    Random random(seed);
    const Shape shape = random_weights_shape(random);
    const Array array = random.reals(shape, random.pick(kTypes), -50, 50);
    const Operand from(target_, array, random_layout(random, shape, Access::read));
    const Rule rule = random.pick(kRules);
    const mxfp4::Layout kind = random.pick(layouts_for(shape));
    // Elements that share an address have the value that was stored last.
    ASSERT_TRUE(quantizes_to(target_, from.view(), rule, quantized(from.fetch(), rule),
                             random_layout(random, shape, kind)))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilemul::test
