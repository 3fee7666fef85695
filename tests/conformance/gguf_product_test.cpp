// The operation on GGUF's formats, with one format of each kind.
#include "harness/gguf_products.hpp"
#include "harness/gpu_target.hpp"
#include "harness/invariance.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Gguf, cpu_quantized_target_names());

// The formats take turns. `draw_sizes` gives K in slices of 32, which is rounded up to whole
// blocks.
void check(Target& target, int count, const std::function<Sizes(Random&)>& draw_sizes,
           bool gathers = false) {
  for (const std::uint64_t seed : seeds(count)) {
    Random random(seed);
    const DType type = kGgufKinds[seed % kGgufKinds.size()];
    Sizes sizes = draw_sizes(random);
    sizes.k = 32 * sizes.k + (-32 * sizes.k & (gguf_format(type).block - 1));
    target.context.set_num_threads(random.pick(std::array{1, 2, 2, 3, 7}));
    ASSERT_TRUE(is_correct(target, (gathers ? random_gather : random_product)(random, sizes, type)))
        << "seed " << seed << ", " << target.context.num_threads() << " threads";
  }
}

TEST_P(Gguf, TinyAndEmpty) {
  check(target_, 240, [](Random& random) {
    Shape batch = random_batch(random, 2, 3);
    if (!batch.empty() && random.one_in(20)) batch.back() = 0;
    const auto size = [&] { return random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9}); };
    return Sizes{batch, size(), size(), random.pick(std::array{0, 1, 1, 1, 2, 3, 9})};
  });
}

TEST_P(Gguf, AFewTiles) {
  check(target_, 90, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 1, random.one_in(2) ? 9 : 40),
                 extent(random, 1, 150), random.between(1, 12)};
  });
}

TEST_P(Gguf, ManyRows) {
  check(target_, 12, [](Random& random) {
    return Sizes{{}, extent(random, 100, 450), extent(random, 2, 70), random.between(1, 10)};
  });
}

TEST_P(Gguf, DeepWithASmallResult) {
  check(target_, 18, [](Random& random) {
    const auto size = [&] { return random.pick(std::array{1, 1, 2, 3, 7, 17}); };
    return Sizes{{}, size(), size(), random.between(120, 600)};
  });
}

TEST_P(Gguf, Experts) {
  check(
      target_, 48,
      [](Random& random) {
        return Sizes{{random.between(1, 5)},
                     extent(random, 0, 40),
                     extent(random, 1, 50),
                     random.between(1, 10)};
      },
      true);
}

void for_each_kind_and_mode(const std::function<void(DType, QuantizeA)>& visit) {
  Thinner cases;
  for (const DType type : kGgufKinds) {
    for (const QuantizeA mode : kGgufModes) {
      SCOPED_TRACE(std::string(gguf_format(type).name) + ", " + name_of(mode));
      if (cases.keeps_next()) visit(type, mode);
    }
  }
}

TEST_P(Gguf, ThreadsWorkspaceAndFloatingPointModeDoNotChangeTheBits) {
  int turn = 0;
  for_each_kind_and_mode([&](DType type, QuantizeA mode) {
    const Regime regime =
        ++turn % 3 == 0 ? Regime{"few", 1, 2, 300, 512} : Regime{"many", 1, 50, 70, 288};
    Product product = with_epilogue(make_gguf_product(type, regime, Values::reals, mode));
    product.packed = turn % 4 < 2;
    expect_same_bits_on_any_threads(target_, product);
    expect_stated_workspace_is_enough(target_, product);
    expect_same_bits_in_any_float_mode(target_, product);
  });
}

// That is more than the contract promises of weights in place.
TEST_P(Gguf, RowsDependNeitherOnMNorOnPacking) {
  for_each_kind_and_mode([&](DType type, QuantizeA mode) {
    Product product = make_gguf_product(type, {"rows", 1, 14, 19, 8480}, Values::reals, mode);
    product.a.at(1, 300) = kInf;
    const Call in_place(target_, product);
    product.packed = true;
    const Call packed(target_, product);
    const Array all_rows = packed.result();
    for (const int m : {1, 2, 3, 4, 5, 9}) {
      const Operand a(target_, sliced(product.a, 0, m / 4, m / 4 + m));
      for (const Call* call : {&in_place, &packed}) {
        const Operand y(target_, {m, 19}, DType::f32);
        matmul(target_.context, a.view(), call->b(), y.view(), call->options);
        ASSERT_TRUE(same_bits(y.fetch(), sliced(all_rows, 0, m / 4, m / 4 + m))) << m << " rows";
      }
    }
  });
}

TEST_P(Gguf, SpecialAndExtremeValuesOfAStayInTheirRows) {
  for_each_kind_and_mode([&](DType type, QuantizeA mode) {
    Product product = make_gguf_product(type, {"rows", 1, 6, 17, 256}, Values::reals, mode);
    product.a.at(0, 40) = kNan;
    product.a.at(1, 255) = -kInf;
    for (int k = 0; k < 256; ++k) {
      product.a.at(2, k) = 0;
      product.a.at(3, k) *= 0x1p-100;
    }
    expect_in_place_and_packed(target_, product);

    // The sum of a group of A overflows, although the product does not.
    product.a = filled({1, 256}, 0x1p126);
    for (std::int64_t block = 0; block < 17 * 256 / gguf_format(type).block; ++block) {
      for (int which = 0; which < std::ssize(gguf_format(type).halves); ++which)
        product.blocks->set_half(block, which, 0x1p-24);
    }
    expect_in_place_and_packed(target_, product);
  });
}

TILEMUL_TARGET_SUITE(GgufOnGpus, gpu_target_names());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GgufOnGpus);

TEST_P(GgufOnGpus, AreRefusedByNameWhileAutoIsTaken) {
  Product product =
      make_gguf_product(DType::q4_k, {"tiny", 1, 2, 3, 256}, Values::integers, QuantizeA::none);
  const Call call(target_, product);
  const Operand values(target_, {3, 256}, DType::f32);
  const auto expect_refused = [](const std::function<void()>& action) {
    EXPECT_TRUE(is_refused(action, {"q4_k", "CPU"}, TILEMUL_UNSUPPORTED_TYPE));
  };
  expect_refused([&] { call.run(); });
  expect_refused([&] { pack(target_.context, call.b(), {.trans_b = true}); });
  expect_refused([&] { dequantize(target_.context, call.b(), values.view()); });
  EXPECT_TRUE(call.y().untouched());

  Random random(1);
  product.blocks.reset();
  product.weights = random_weights(random, {3, 256}, kWholeScales);
  const Reference expected = reference(product);
  product.quantize_a = QuantizeA::automatic;
  EXPECT_TRUE(is_correct(target_, product, expected));
}

}  // namespace
}  // namespace tilemul::test
