// Seeded random products against the reference. A failure names its seed and describes its call.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Property);

void check(Target& target, int count, const std::function<Sizes(Random&)>& draw_sizes) {
  for (const std::uint64_t seed : seeds(count)) {
    Random random(seed);
    const Sizes sizes = draw_sizes(random);
    target.context.set_num_threads(random.pick(std::array{1, 2, 2, 3, 7}));
    ASSERT_TRUE(is_correct(target, random_product(random, sizes)))
        << "seed " << seed << ", " << target.context.num_threads() << " threads";
  }
}

TEST_P(Property, TinyAndEmpty) {
  check(target_, 2000, [](Random& random) {
    Shape batch = random_batch(random, 3, 3);
    if (!batch.empty() && random.one_in(20)) batch.back() = 0;
    const auto size = [&] {
      return random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9});
    };
    return Sizes{batch, size(), size(), size()};
  });
}

TEST_P(Property, AFewTiles) {
  check(target_, 800, [](Random& random) {
    return Sizes{random_batch(random, 2, 3), extent(random, 1, 50), extent(random, 1, 100),
                 extent(random, 1, 70)};
  });
}

TEST_P(Property, ManyRows) {
  check(target_, 50, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 33, 600), extent(random, 2, 150),
                 extent(random, 1, 600)};
  });
}

TEST_P(Property, ManyRowsAndLongSums) {
  check(target_, 25, [](Random& random) {
    return Sizes{{}, extent(random, 33, 100), extent(random, 17, 100), extent(random, 2000, 4500)};
  });
}

TEST_P(Property, FewRows) {
  check(target_, 60, [](Random& random) {
    const std::int64_t k = extent(random, 1, random.one_in(2) ? 300 : 4500);
    return Sizes{random_batch(random, 1, 2), random.between(1, random.one_in(2) ? 4 : 32),
                 extent(random, 2, k > 300 ? 200 : 2200), k};
  });
}

TEST_P(Property, OneOrAFewColumns) {
  check(target_, 60, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 1, 300),
                 random.one_in(3) ? random.between(2, 8) : 1, extent(random, 1, 2500)};
  });
}

TEST_P(Property, DeepWithASmallResult) {
  check(target_, 40, [](Random& random) {
    const auto size = [&] { return random.pick(std::array{1, 1, 2, 3, 7, 17, 35}); };
    return Sizes{random_batch(random, 1, 2), size(), size(), extent(random, 16000, 34000)};
  });
}

TEST_P(Property, ManySmallBatches) {
  check(target_, 60, [](Random& random) {
    return Sizes{{random.between(1, 12), random.between(5, 30)},
                 extent(random, 1, 20),
                 extent(random, 1, 34),
                 extent(random, 1, 34)};
  });
}

TEST_P(Property, Shallow) {
  check(target_, 30, [](Random& random) {
    return Sizes{{}, extent(random, 20, 600), extent(random, 100, 1300), random.between(1, 16)};
  });
}

TEST_P(Property, RanksUpTo64) {
  check(target_, 200, [](Random& random) {
    Shape batch(random.one_in(2) ? TILEMUL_MAX_RANK - 2 : random.between(4, 61), 1);
    for (int i = 0; i < 6; ++i) batch[random.between(0, std::ssize(batch) - 1)] = 2;
    return Sizes{batch, random.between(1, 4), random.between(1, 4), random.between(1, 4)};
  });
}

}  // namespace
}  // namespace tilemul::test
