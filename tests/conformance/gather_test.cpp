// gather_matmul: each row meets the weights and the bias of its own expert, and no others.
#include "harness/call.hpp"
#include "harness/gather_regimes.hpp"
#include "harness/invariance.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_GATHER_TARGETS(Gather);

// Visits the regime with each kind of weights, in place and packed.
void for_each_kind(const GatherRegime& regime, const std::function<void(Product&)>& visit) {
  for (const WeightKind& kind : kWeightKinds) {
    for (const bool packed : {false, true}) {
      Product product = make_gather(regime, Values::integers, kind);
      product.packed = packed;
      visit(product);
    }
  }
}

TEST_P(Gather, AWorkedExample) {
  const Product product{.a = {{3, 2}, {1, 2, 3, 4, 5, 6}},
                        .b = {{2, 2, 2}, {1, 0, 0, 1, 0, 10, 100, 0}},
                        .bias = Array{{2, 2}, {0.25, 0.5, -1, -2}},
                        .index = Index{{1, 0, 1}}};
  const Array expected{{3, 2}, {199, 8, 3.25, 4.5, 599, 48}};
  EXPECT_EQ(reference(product).values, expected.values);
  EXPECT_TRUE(gives(target_, product, expected));
}

TEST_P(Gather, ARowOfAMayGoToSeveralExpertsOrToNone) {
  Product product{.a = {{3, 2}, {1, 2, kNan, kNan, 5, 6}},
                  .b = {{2, 2, 2}, {1, 0, 0, 1, 0, 10, 100, 0}},
                  .index = Index{{1, 0, 0, 1}},
                  .a_rows = Index{{2, 2, 0, 0}}};
  EXPECT_TRUE(gives(target_, product, {{4, 2}, {600, 50, 5, 6, 1, 2, 200, 10}}));
  product.index = Index{{0}};
  product.a_rows = Index{{2}};
  EXPECT_TRUE(gives(target_, product, {{1, 2}, {5, 6}}));
}

TEST_P(Gather, EveryRegime) {
  target_.context.set_num_threads(3);
  for_each_gather_route(Values::integers,
                        [&](const Product& product) { EXPECT_TRUE(is_correct(target_, product)); });
}

TEST_P(Gather, ThousandsOfRowsOrOfExperts) {
  Shape sparse(70'000, 0);
  sparse[0] = sparse[256] = sparse[65'536] = sparse[69'999] = 2;
  for (const WeightKind& kind : {WeightKind{DType::f16}, {DType::mxfp4, QuantizeA::int8}}) {
    for (const GatherRegime& regime :
         {GatherRegime{"rows", {3, 5000, 0, 700}, 17, 32}, {"experts", sparse, 1, 32}}) {
      EXPECT_TRUE(is_correct(target_, make_gather(regime, Values::integers, kind)));
    }
  }
}

TEST_P(Gather, EmptySizes) {
  for (const GatherRegime& regime : {GatherRegime{"no rows", {0, 0}, 16, 64},
                                     {"no experts", {}, 16, 64},
                                     {"no columns", {2, 3}, 0, 64},
                                     {"no terms", {2, 0, 3}, 19, 0}}) {
    for_each_kind(regime,
                  [&](const Product& product) { EXPECT_TRUE(is_correct(target_, product)); });
  }
}

TEST_P(Gather, TheIndexHasEitherTypeAndAnyStride) {
  for (const DType type : {DType::i32, DType::i64}) {
    for (const int stride : {1, 3, -1, -2, 0}) {
      const Shape groups = stride == 0 ? Shape{0, 0, 9} : Shape{4, 0, 5};
      Product product = make_gather({"index", groups, 19, 7}, Values::integers, {DType::f32});
      Index& index = product.index.value();
      index.type = type;
      index.stride = stride;
      for (const int shift : {0, 1}) {
        index.shift = shift;
        EXPECT_TRUE(is_correct(target_, product));
      }
    }
  }
}

// With as many rows as experts, a bias that was indexed by row would have the right shape.
TEST_P(Gather, TheBiasBroadcastsToExpertsAndColumns) {
  for (const Shape& shape : {Shape{4, 19}, Shape{4, 1}, Shape{1, 19}, Shape{19}, Shape{}}) {
    for_each_kind({"bias", {2, 0, 1, 1}, 19, 32}, [&](Product& product) {
      product.bias = Random(1).integers(shape, DType::f16);
      product.beta = -2;
      product.alpha = 0.5F;
      EXPECT_TRUE(is_correct(target_, product));
    });
  }
}

TEST_P(Gather, EveryActivation) {
  for (const Activation activation : kActivations) {
    for (const WeightKind& kind : kWeightKinds) {
      Product product = make_gather({"activation", {9, 1, 3}, 35, 64}, Values::reals, kind);
      product.activation = activation;
      EXPECT_TRUE(is_correct(target_, product));
    }
  }
}

TEST_P(Gather, BetaOfZeroIgnoresTheBias) {
  for_each_kind({"bias", {2, 1}, 19, 32}, [&](Product& product) {
    product.bias = filled({2, 19}, kNan);
    product.beta = 0;
    EXPECT_TRUE(is_correct(target_, product));
  });
}

// Expert 1 is idle and all NaN. Expert 2 has one NaN column, and one row of A is infinite.
TEST_P(Gather, NanStaysWithItsExpertAndItsRow) {
  constexpr std::int64_t kSize = 19 * 64;
  for_each_kind({"nan", {7, 0, 3, 14}, 19, 64}, [&](Product& product) {
    if (product.weights) {
      std::fill_n(&product.weights->scales[kSize / kBlock], kSize / kBlock + 1, kScaleOfNan);
    } else {
      std::fill_n(&product.b.values[kSize], kSize + 1, kNan);
    }
    std::fill_n(&product.bias.value().at(1, 0), 19, kNan);
    product.a.at(5, 63) = kInf;
    EXPECT_TRUE(is_correct(target_, product));
  });
}

TEST_P(Gather, TheStatedWorkspaceIsEnoughAtAnyAlignment) {
  target_.context.set_num_threads(3);
  for_each_gather_route(Values::reals, [&](const Product& product) {
    expect_stated_workspace_is_enough(target_, product);
  });
}

TEST_P(Gather, OneWorkspaceServesEveryIndex) {
  target_.context.set_num_threads(4);
  for (const WeightKind& kind : kWeightKinds) {
    std::optional<std::size_t> size;
    for (const Shape& groups :
         {Shape{16, 16, 16, 16}, Shape{0, 64, 0, 0}, Shape{1, 1, 1, 61}, Shape{7, 13, 25, 19}}) {
      const Product product = make_gather({"routed", groups, 19, 2080}, Values::integers, kind);
      Call call(target_, product);
      if (!size) size = call.workspace_size();
      EXPECT_EQ(call.workspace_size(), *size);
      const auto memory = dirty_memory(target_, *size, Guard::after);
      call.options.workspace = {memory->data(), *size};
      EXPECT_EQ(mismatches(call.result(), reference(product)), "") << describe(product);
    }
  }
}

void check_random(Target& target, int count, const std::function<Sizes(Random&)>& draw_sizes) {
  for (const std::uint64_t seed : seeds(count)) {
    Random random(seed);
    Sizes sizes = draw_sizes(random);
    const DType weights = random.one_in(2) ? DType::f32 : DType::mxfp4;
    if (weights == DType::mxfp4) {
      sizes.k += -sizes.k & (kBlock - 1);
      if (random.one_in(3)) sizes.n += -sizes.n & 15;
    }
    target.context.set_num_threads(random.pick(std::array{1, 2, 2, 3, 7}));
    ASSERT_TRUE(is_correct(target, random_gather(random, sizes, weights)))
        << "seed " << seed << ", " << target.context.num_threads() << " threads";
  }
}

TEST_P(Gather, RandomTinyAndEmpty) {
  check_random(target_, 600, [](Random& random) {
    const auto size = [&] { return random.pick(std::array{0, 1, 1, 2, 2, 3, 4, 5, 8, 9, 33}); };
    return Sizes{{random.between(1, 5)}, size(), size(), size()};
  });
}

TEST_P(Gather, RandomFewRowsToAnExpert) {
  check_random(target_, 100, [](Random& random) {
    return Sizes{{random.between(1, 12)},
                 random.between(1, 40),
                 extent(random, 1, 150),
                 extent(random, 1, 300)};
  });
}

TEST_P(Gather, RandomManyRowsToAnExpert) {
  check_random(target_, 40, [](Random& random) {
    return Sizes{{random.between(1, 4)},
                 extent(random, 40, 600),
                 extent(random, 1, 130),
                 extent(random, 1, 300)};
  });
}

TEST_P(Gather, RandomLongSums) {
  check_random(target_, 30, [](Random& random) {
    return Sizes{{random.between(1, 3)},
                 random.between(1, 30),
                 extent(random, 1, 34),
                 extent(random, 2000, random.one_in(3) ? 20000 : 5000)};
  });
}

}  // namespace
}  // namespace tilemul::test
