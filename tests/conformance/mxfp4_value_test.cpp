// What MXFP4 weights are worth in a product: their encoding, their range, and special values.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Values);
// These need subnormals, or weights that f32 cannot hold.
TILEMUL_TARGET_SUITE(Mxfp4Range, without_webgpu(mxfp4_target_names()));

// One row, a few and many each have kernels of their own.
constexpr std::array kRowCounts = {1, 3, 35};

// A value near 2^power that the mode leaves as it is, if it is the largest of its block.
double lossless(QuantizeA mode, int power) {
  return std::ldexp(mode == QuantizeA::int8 ? 127.0 / 128 : 1, power);
}

TEST_P(Mxfp4Values, TheFirstElementOfAByteIsItsLowNibble) {
  Mxfp4Array weights = filled_weights({1, kBlock}, 0);
  weights.code(0, 0) = 1;
  weights.code(0, 1) = 2;
  ASSERT_EQ(encode(weights, {}).data[0], 0x21);
  Array a = filled({1, kBlock}, 0);
  a.at(0, 0) = 1;
  a.at(0, 1) = 10;
  expect_all_in_each_form(target_, mxfp4_product(a, weights), 10.5);
}

TEST_P(Mxfp4Values, TheAxesOfSquareWeightsAreNThenK) {
  Mxfp4Array weights = filled_weights({64, 64}, 0);
  weights.code(3, 40) = kCodeOfSix;
  Array a = filled({1, 64}, 0);
  for (int k = 0; k < 64; ++k) a.at(0, k) = k;
  Array expected = filled({1, 64}, 0);
  expected.at(0, 3) = 240;
  for_each_form_of_weights(mxfp4_product(a, weights), [&](const Product& product) {
    EXPECT_TRUE(gives(target_, product, expected));
  });

  const Operand expanded(target_, weights.shape, DType::f32);
  mxfp4::dequantize(target_.context, Mxfp4Operand(target_, weights).view(), expanded.view());
  EXPECT_TRUE(gives(target_, {.a = a, .b = expanded.fetch(), .trans_b = true}, expected));
}

TEST_P(Mxfp4Values, ScalesArePowersOfTwoOrNan) {
  for (const int m : kRowCounts) {
    const auto product = [&](double a, DType type, int scale) {
      return mxfp4_product(filled({m, kBlock}, a, type),
                           filled_weights({17, kBlock}, kCodeOfOne, scale));
    };
    const int least = target_.flushed_below > 0 ? 1 : 0;
    expect_all_in_each_form(target_, product(0x1p120, DType::bf16, least), 0.25 * (1 + least));
    expect_all_in_each_form(target_, product(1, DType::f32, 134), 4096);
    expect_all_in_each_form(target_, product(1, DType::f32, kScaleOfNan), kNan);
    expect_all_in_each_form(target_, product(0, DType::f32, kScaleOfNan), kNan);
  }
}

TEST_P(Mxfp4Values, UnquantizedAIsNotNarrowed) {
  for (const int m : kRowCounts) {
    const Mxfp4Array ones = filled_weights({17, kBlock});
    expect_all_in_each_form(target_, mxfp4_product(filled({m, kBlock}, 131072), ones), 4194304);
    Array a = filled({m, kBlock}, 0);
    for (int i = 0; i < m; ++i) a.at(i, i % kBlock) = 1 + 0x1p-23;
    expect_all_in_each_form(target_, mxfp4_product(a, ones), 1 + 0x1p-23);
  }
}

// Sixteen rows for each scale. Each has one code, in a place that moves, among zeros.
Mxfp4Array every_code(int first_scale, int scales) {
  Mxfp4Array weights = filled_weights({16 * scales, 2 * kBlock}, 0);
  for (int row = 0; row < 16 * scales; ++row) {
    const int scale = first_scale + row / 16;
    const int place = (5 * row + scale) % (2 * kBlock);
    weights.code(row, place) = row % 16;
    weights.scale(row, place / kBlock) = scale;
  }
  return weights;
}

// Each sum has one term. It is exact if f32 holds it, and may go either way if it underflows.
Reference one_term_reference(const Product& product) {
  Reference expected = reference(product);
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    expected.slack[i] = std::fmod(expected.values[i], 0x1p-149) == 0 ? 0 : 0x1p-149;
  }
  return expected;
}

TEST_P(Mxfp4Range, EveryCodeWithEveryScale) {
  const Mxfp4Array weights = every_code(0, 256);
  for (const QuantizeA mode : target_.modes) {
    for (const auto& [m, power] : {std::pair{1, 0}, {3, 0}, {14, 0}, {1, -120}, {2, 120}}) {
      const Product product =
          mxfp4_product(filled({m, 2 * kBlock}, lossless(mode, power)), weights, mode);
      expect_in_each_form(target_, product, one_term_reference(product));
    }
  }
}

TEST_P(Mxfp4Values, EveryCodeWithEveryScaleThatKeepsItNormal) {
  for (const int m : kRowCounts) {
    const Product product = mxfp4_product(filled({m, 2 * kBlock}, 1), every_code(2, 251));
    expect_in_each_form(target_, product, one_term_reference(product));
  }
}

// Alone, a scale cannot be rescued by a careful route that a more extreme neighbour chose.
TEST_P(Mxfp4Range, EveryCodeWithEachScaleAlone) {
  Thinner thinner = thinner_beside_forms();
  for (int scale = 0; scale < 256; ++scale) {
    for (const QuantizeA mode : target_.modes) {
      if (!thinner.keeps_next()) continue;
      const int m = kRowCounts[scale % kRowCounts.size()];
      const int cancelling = std::clamp(kScaleOfOne - scale, -120, 120);
      for (const int power : {0, cancelling}) {
        Product product = mxfp4_product(filled({m, 2 * kBlock}, lossless(mode, power), DType::bf16),
                                        every_code(scale, 1), mode);
        const Reference expected = one_term_reference(product);
        for (const bool packed : {false, true}) {
          product.packed = packed;
          ASSERT_TRUE(is_correct(target_, product, expected)) << scale << ", A near 2^" << power;
        }
      }
    }
  }
}

// Each block of A undoes the scale of its weights, so every term is a modest integer.
TEST_P(Mxfp4Range, ExtremeScalesCancelWithinOneSum) {
  const std::vector<int> powers = {0, 125, 0, -120, 60, -60, 0, 125, -120, 0};
  const std::int64_t k = std::ssize(powers) * kBlock;
  for (const QuantizeA mode : target_.modes) {
    for (const int m : kRowCounts) {
      Random random(m);
      Array a = lossless_integers(random, {m, k}, 1, mode);
      Mxfp4Array weights = random_weights(random, {48, k}, {128, 129});
      const Reference expected = reference(mxfp4_product(a, weights, mode));
      for (std::int64_t i = 0; i < std::ssize(a.values); ++i) {
        a.values[i] = std::ldexp(a.values[i], -powers[i % k / kBlock]);
      }
      for (std::size_t i = 0; i < weights.scales.size(); ++i) {
        weights.scales[i] += powers[i % powers.size()];
      }
      expect_in_each_form(target_, mxfp4_product(a, weights, mode), expected);
    }
  }
}

TEST_P(Mxfp4Range, BlocksBeyondF32Cancel) {
  for (const QuantizeA mode : target_.modes) {
    const double one = lossless(mode, 0);
    Mxfp4Array huge = filled_weights({1, 3 * kBlock}, kCodeOfOne, 254);
    for (int k = kBlock; k < 2 * kBlock; ++k) huge.code(0, k) += kSignOfCode;
    huge.scale(0, 2) = kScaleOfOne;
    expect_all_in_each_form(target_, mxfp4_product(filled({1, 3 * kBlock}, one), huge, mode),
                            kBlock * one);
  }
}

// Activations make such values. Beside a one, each must still reach Y whole.
TEST_P(Mxfp4Values, EveryBitOfATinyOrHugeF32Counts) {
  Mxfp4Array weights = filled_weights({1, kBlock}, 0);
  weights.code(0, 1) = kCodeOfOne;
  Array a = filled({277, kBlock}, 1);
  Array expected = filled({277, 1}, 0);
  for (int i = 0; i < 277; ++i) {
    const double value = std::ldexp(i % 2 == 0 ? 0x1.fffffep0 : -0x1.80c082p0, 127 - i);
    expected.at(i, 0) = a.at(i, 1) = round_to(DType::f32, value);
  }
  for_each_form_of_weights(mxfp4_product(a, weights), [&](const Product& product) {
    EXPECT_TRUE(gives(target_, product, expected));
  });
}

TEST_P(Mxfp4Range, TheLargestAMeetsTheSmallestScale) {
  for (const QuantizeA mode : target_.modes) {
    for (const int m : kRowCounts) {
      const double a = lossless(mode, 127);
      expect_all_in_each_form(
          target_, mxfp4_product(filled({m, 64}, a), filled_weights({16, 64}, kCodeOfSix, 0), mode),
          64 * 6 * a * 0x1p-127);
      // Either way of quantising may round this one to beyond f32.
      expect_in_each_form(target_, mxfp4_product(filled({m, 64}, 0x1.fffffep127),
                                                 filled_weights({16, 64}, kCodeOfSix, 0), mode));
    }
  }
}

TEST_P(Mxfp4Range, SubnormalAMeetsTheLargestScale) {
  for (const auto& [mode, a] : {std::pair{QuantizeA::none, 0x1p-149},
                                {QuantizeA::int8, 127 * 0x1p-149},
                                {QuantizeA::mxfp4, 0x1p-128}}) {
    for (const int m : kRowCounts) {
      expect_all_in_each_form(
          target_,
          mxfp4_product(filled({m, 64}, a), filled_weights({16, 64}, kCodeOfSix, 254), mode),
          64 * 6 * a * 0x1p127);
    }
  }
}

// The product of the two scales overflows or underflows, and still the terms are zero.
TEST_P(Mxfp4Range, ZerosAreZeroAtAnyScale) {
  for (const QuantizeA mode : target_.modes) {
    for (const int m : kRowCounts) {
      for (const int scale : {0, 200, 254}) {
        const auto product = [&](double a, int code) {
          return mxfp4_product(filled({m, 64}, a), filled_weights({16, 64}, code, scale), mode);
        };
        expect_all_in_each_form(target_, product(0, kCodeOfSix), 0);
        expect_all_in_each_form(target_, product(lossless(mode, 127), 0), 0);
      }
    }
  }
}

// Pruned and padded weights hold many blocks of zeros, whose scale is 0.
TEST_P(Mxfp4Values, ZeroBlocksAmongOrdinaryOnes) {
  for (const QuantizeA mode : target_.modes) {
    for (const int m : kRowCounts) {
      Random random(m);
      Array a = lossless_integers(random, {m, 320}, 1, mode);
      Array b = exact_values(random_weights(random, {48, 320}, kWholeScales));
      for (Array* array : {&a, &b}) {
        change_blocks(*array, 1, [&](Block block) {
          if (random.one_in(3)) std::ranges::fill(block, 0);
        });
      }
      expect_in_each_form(target_, mxfp4_product(a, quantized(b), mode));
    }
  }
}

TEST_P(Mxfp4Values, ANanScaleStaysInItsColumn) {
  for (const QuantizeA mode : target_.modes) {
    for (const int m : kRowCounts) {
      for (const int n : {19, 48}) {
        Random random(m);
        Mxfp4Array weights = random_weights(random, {n, 576}, kWholeScales);
        weights.scale(0, 0) = weights.scale(9, 7) = weights.scale(n - 1, 17) = kScaleOfNan;
        Product product =
            mxfp4_product(lossless_integers(random, {m, 576}, 1, mode), weights, mode);
        expect_in_each_form(target_, product);
        product.alpha = 0;
        expect_in_each_form(target_, product);
      }
    }
  }
}

// Unquantised, infinity gives NaN only where it meets a zero. Quantised, it gives a row of NaN.
TEST_P(Mxfp4Values, NanAndInfinityInAStayInTheirRow) {
  for (const QuantizeA mode : target_.modes) {
    for (const DType type : kTypes) {
      for (const int m : kRowCounts) {
        for (const auto& [special, k] : {std::pair{kNan, 0}, {kInf, 191}, {-kInf, 77}}) {
          Product product =
              make_mxfp4_product({"rows", 1, m, 48, 192}, Values::integers, mode, type);
          product.a.at(k % m, k) = special;
          const Reference expected = reference(product);
          const auto nans =
              std::ranges::count_if(expected.values, [](double y) { return std::isnan(y); });
          ASSERT_GT(nans, 0);
          ASSERT_EQ(nans == 48, mode != QuantizeA::none || std::isnan(special));
          expect_in_each_form(target_, product, expected);
        }
      }
    }
  }
}

// All terms have one sign, so rounding errors have no chance to cancel.
TEST_P(Mxfp4Values, LongSumsAreBlocked) {
  constexpr std::int64_t kLongSum = 1 << 20;
  Random random(1);
  const Array row = random.reals({1, kLongSum}, DType::f32, 0, 1);
  const Mxfp4Array weights = quantized(random.reals({2, kLongSum}, DType::f32, 0, 1));
  Thinner one_of_each_mode(is_thinned() ? 6 : 1);
  for (const QuantizeA mode : target_.modes) {
    Product product = mxfp4_product(row, weights, mode);
    const std::vector<double> sums = reference(product).values;
    for (const bool packed : {false, true}) {
      product.packed = packed;
      const Call call(target_, product);
      for (const int m : {1, 3, 13}) {
        if (!one_of_each_mode.keeps_next()) continue;
        const View a(call.a().c_view().data, DType::f32, {m, kLongSum}, {0, 1},
                     target_.context.device());
        const Operand y(target_, {m, 2}, DType::f32);
        matmul(target_.context, a, call.b(), y.view(), call.options);
        const Array result = y.fetch();
        for (int i = 0; i < 2 * m; ++i) {
          ASSERT_NEAR(result.values[i] / sums[i % 2], 1, 1e-5)
              << m << " rows of " << describe(product);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tilemul::test
