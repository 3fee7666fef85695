// Shapes, strides and sizes at which other matmul libraries have gone wrong.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <numeric>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Shapes);

const Array kP{{2, 3}, {1, 2, 3, 4, 5, 6}};
const Array kQ{{3, 2}, {1, 2, 3, 4, 5, 6}};
const Array kPQ{{2, 2}, {22, 28, 49, 64}};

// Ones show a missing or extra term at a glance. Integers also show a misplaced one.
TEST_P(Shapes, EverySizeUpTo17EndsAtAGuardPage) {
  Random random(1);
  Thinner thinner(thinning() * thinning());
  for (int sizes = 0; sizes < 17 * 17 * 17; ++sizes) {
    if (!thinner.keeps_next()) continue;
    const int m = 1 + sizes % 17;
    const int n = 1 + sizes / 17 % 17;
    const int k = 1 + sizes / 17 / 17;
    for (int flags = 0; flags < 4; ++flags) {
      Product product{.trans_a = (flags & 1) != 0, .trans_b = (flags & 2) != 0};
      product.a = filled(product.trans_a ? Shape{k, m} : Shape{m, k}, 1);
      product.b = filled(product.trans_b ? Shape{n, k} : Shape{k, n}, 1);
      ASSERT_TRUE(gives_all(target_, product, k));
      product.a = random.integers(product.a.shape);
      product.b = random.integers(product.b.shape);
      ASSERT_TRUE(is_correct(target_, product));
    }
  }
}

TEST_P(Shapes, StridedResults) {
  EXPECT_TRUE(gives(target_, {.a = kP, .b = kQ, .y_layout = {{1, 2}}}, kPQ));
  EXPECT_TRUE(gives(target_, {.a = kP, .b = kQ, .y_layout = {{-8, -2}}}, kPQ));
}

TEST_P(Shapes, TheStrideOfAnAxisOfOneIsIgnored) {
  for (const std::int64_t stride :
       {std::int64_t{0}, std::int64_t{1}, std::int64_t{999},
        std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::int64_t>::min()}) {
    const Layout layout{{stride, 1}};
    EXPECT_TRUE(gives(target_,
                      {.a = {{1, 3}, {1, 2, 3}}, .b = kQ, .a_layout = layout, .y_layout = layout},
                      {{1, 2}, {22, 28}}));
  }
}

TEST_P(Shapes, ReversedColumns) {
  EXPECT_TRUE(gives(target_, {.a = {{2, 3}, {3, 2, 1, 6, 5, 4}}, .b = kQ, .a_layout = {{3, -1}}},
                    {{2, 2}, {14, 20, 41, 56}}));
}

TEST_P(Shapes, AnOffsetPointerWithNullStrides) {
  const Layout offset{.shift = 8, .guard = Guard::before};
  EXPECT_TRUE(gives(target_,
                    {.a = {{2, 3}, {2, 3, 4, 5, 6, 7}}, .b = filled({3}, 1), .a_layout = offset},
                    {{2}, {9, 18}}));
}

TEST_P(Shapes, BatchCountsBeyondSixteenBits) {
  Thinner thinner;
  for (const int count : {65535, 65536, 131073}) {
    if (!thinner.keeps_next()) continue;
    Array indices = filled({count, 1, 1}, 0);
    std::iota(indices.values.begin(), indices.values.end(), 0);
    Array doubled = indices;
    for (double& value : doubled.values) value *= 2;
    EXPECT_TRUE(gives(target_, {.a = indices, .b = filled({count, 1, 1}, 2)}, doubled));
  }
}

TEST_P(Shapes, AnEmptySumIsZero) {
  for (const DType type : kTypes) {
    const Product empty{.a = filled({16, 0}, 0, type), .b = filled({0, 16}, 0, type)};
    for_each_form_of_b(empty, [&](Product product) {
      EXPECT_TRUE(gives_all(target_, product, 0));
      product.alpha = kInf;
      EXPECT_TRUE(gives_all(target_, product, 0));
      product.bias = filled({}, 3);
      product.beta = 2;
      EXPECT_TRUE(gives_all(target_, product, 6));
      product.bias = filled({16, 16}, kNan);
      product.beta = 0;
      EXPECT_TRUE(gives_all(target_, product, 0));
      product.activation = Activation::sigmoid;
      EXPECT_TRUE(gives_all(target_, product, 0.5));
    });
  }
}

TEST_P(Shapes, EmptyResults) {
  EXPECT_TRUE(gives(target_, {.a = {{0, 2}}, .b = filled({2}, 1)}, {{0}}));
  EXPECT_TRUE(gives(target_, {.a = {{0, 2, 3}}, .b = filled({1, 3, 4}, 1)}, {{0, 2, 4}}));
  EXPECT_TRUE(gives(target_, {.a = {{0}}, .b = {{0}}}, {{}, {0}}));
  const Operand a(target_, filled({2, 2, 3}, 1));
  const Operand b(target_, Array{{0, 3, 4}});
  EXPECT_TRUE(is_refused([&] { result_shape(a.view(), b.view()); }, {"[2, 2, 3]", "[0, 3, 4]"}));
}

TEST_P(Shapes, VectorsIgnoreTheirTransposeFlag) {
  const Array x{{3}, {1, 2, 3}};
  for (const bool flag : {false, true}) {
    EXPECT_TRUE(gives(target_, {.a = x, .b = kQ, .trans_a = flag}, {{2}, {22, 28}}));
    EXPECT_TRUE(
        gives(target_, {.a = x, .b = kP, .trans_a = flag, .trans_b = true}, {{2}, {14, 32}}));
    EXPECT_TRUE(gives(target_, {.a = kP, .b = {{2}, {1, 10}}, .trans_a = true, .trans_b = flag},
                      {{3}, {41, 52, 63}}));
    EXPECT_TRUE(gives(target_, {.a = x, .b = x, .trans_a = flag, .trans_b = flag}, {{}, {14}}));
  }
}

// Batches that share B may fold into M only if Y and the bias fold the same way.
TEST_P(Shapes, EveryBroadcastOfTheBiasInEveryType) {
  Random random(1);
  const Shape y{2, 3, 7, 19};
  for (const Shape& b : {Shape{5, 19}, Shape{2, 1, 5, 19}, Shape{2, 3, 5, 19}}) {
    for (int kept_axes = 0; kept_axes < 16; ++kept_axes) {
      Shape bias = y;
      for (int axis = 0; axis < 4; ++axis) {
        if ((kept_axes >> axis & 1) == 0) bias[axis] = 1;
      }
      for (const DType type : kTypes) {
        EXPECT_TRUE(is_correct(target_, {.a = random.integers({2, 3, 7, 5}),
                                         .b = random.integers(b),
                                         .bias = random.integers(bias, type),
                                         .beta = -2}));
      }
    }
  }
}

TEST_P(Shapes, EveryMixOfTypes) {
  for (const Regime& regime : {Regime{"row", 1, 1, 37, 41}, Regime{"column", 1, 37, 1, 41},
                               Regime{"rows", 1, 5, 37, 41}, Regime{"panels", 1, 70, 37, 41}}) {
    for (int mix = 0; mix < 27; ++mix) {
      Product product = make_product(regime, Values::reals);
      product.a = converted(product.a, kTypes[mix % 3]);
      product.b = converted(product.b, kTypes[mix / 3 % 3]);
      product.y_type = kTypes[mix / 9];
      for_each_form_of_b(product,
                         [&](const Product& form) { EXPECT_TRUE(is_correct(target_, form)); });
    }
  }
}

}  // namespace
}  // namespace tilemul::test
