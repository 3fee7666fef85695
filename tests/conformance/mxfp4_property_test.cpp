// Seeded random products with MXFP4 weights. A failure names its seed and describes its call.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Property);

// `draw_sizes` gives K in blocks.
void check_mxfp4(Target& target, int count, const std::function<Sizes(Random&)>& draw_sizes) {
  for (const std::uint64_t seed : seeds(count)) {
    Random random(seed);
    Sizes sizes = draw_sizes(random);
    // Few sizes would suit AITER's layout by chance.
    if (sizes.n > 8 && random.one_in(3)) {
      sizes.n += -sizes.n & 15;
      sizes.k += sizes.k % 2;
    }
    sizes.k *= kBlock;
    target.context.set_num_threads(random.pick(std::array{1, 2, 2, 3, 7}));
    Product product = random_product(random, sizes, DType::mxfp4);
    if (std::ranges::count(target.modes, product.quantize_a) == 0)
      product.quantize_a = QuantizeA::none;
    ASSERT_TRUE(is_correct(target, product))
        << "seed " << seed << ", " << target.context.num_threads() << " threads";
  }
}

TEST_P(Mxfp4Property, TinyAndEmpty) {
  check_mxfp4(target_, 800, [](Random& random) {
    Shape batch = random_batch(random, 3, 3);
    if (!batch.empty() && random.one_in(20)) batch.back() = 0;
    const auto size = [&] { return random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9}); };
    return Sizes{batch, size(), size(), random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 5})};
  });
}

TEST_P(Mxfp4Property, AFewTiles) {
  check_mxfp4(target_, 400, [](Random& random) {
    return Sizes{random_batch(random, 2, 2), extent(random, 1, 50), extent(random, 1, 100),
                 random.between(1, 9)};
  });
}

TEST_P(Mxfp4Property, ManyRows) {
  check_mxfp4(target_, 30, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 33, 600), extent(random, 2, 150),
                 random.between(1, 18)};
  });
}

TEST_P(Mxfp4Property, ManyRowsAndLongSums) {
  check_mxfp4(target_, 20, [](Random& random) {
    return Sizes{{}, extent(random, 33, 100), extent(random, 17, 80), random.between(60, 140)};
  });
}

TEST_P(Mxfp4Property, FewRows) {
  check_mxfp4(target_, 60, [](Random& random) {
    const std::int64_t blocks = random.between(1, random.one_in(2) ? 10 : 140);
    return Sizes{random_batch(random, 1, 2), random.between(1, random.one_in(2) ? 4 : 32),
                 extent(random, 2, blocks > 10 ? 200 : 2200), blocks};
  });
}

TEST_P(Mxfp4Property, OneOrAFewColumns) {
  check_mxfp4(target_, 40, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 1, 200),
                 random.one_in(3) ? random.between(2, 8) : 1, random.between(1, 60)};
  });
}

TEST_P(Mxfp4Property, DeepWithASmallResult) {
  check_mxfp4(target_, 25, [](Random& random) {
    const auto size = [&] { return random.pick(std::array{1, 1, 2, 3, 7, 17}); };
    return Sizes{random_batch(random, 1, 2), size(), size(), random.between(500, 1100)};
  });
}

TEST_P(Mxfp4Property, ManySmallBatches) {
  check_mxfp4(target_, 30, [](Random& random) {
    return Sizes{{random.between(1, 8), random.between(5, 20)},
                 extent(random, 1, 20),
                 extent(random, 1, 34),
                 random.between(1, 3)};
  });
}

TEST_P(Mxfp4Property, RanksUpTo64) {
  check_mxfp4(target_, 60, [](Random& random) {
    Shape batch(random.one_in(2) ? TILEMUL_MAX_RANK - 2 : random.between(4, 61), 1);
    for (int i = 0; i < 5; ++i) batch[random.between(0, std::ssize(batch) - 1)] = 2;
    return Sizes{batch, random.between(1, 4), random.between(1, 4), random.between(1, 2)};
  });
}

}  // namespace
}  // namespace tilemul::test
