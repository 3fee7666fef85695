// The operation on every format but MXFP4, with one of each kind.
#include "harness/gpu_target.hpp"
#include "harness/invariance.hpp"
#include "harness/random_product.hpp"
#include "harness/scaled_products.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Quantized, cpu_quantized_target_names());

// The formats take turns. `draw_sizes` gives K in slices of 32, which is rounded up to whole
// blocks.
void check_format(Target& target, int count, const std::function<Sizes(Random&)>& draw_sizes,
                  bool gathers = false) {
  for (const std::uint64_t seed : seeds(count)) {
    Random random(seed);
    const std::size_t turn = seed % (kGgufKinds.size() + kScaledTypes.size());
    const DType type =
        turn < kGgufKinds.size() ? kGgufKinds[turn] : kScaledTypes[turn - kGgufKinds.size()];
    Sizes sizes = draw_sizes(random);
    sizes.k = 32 * sizes.k + (-32 * sizes.k & (format_info(type)->block - 1));
    target.context.set_num_threads(random.pick(std::array{1, 2, 2, 3, 7}));
    ASSERT_TRUE(is_correct(target, (gathers ? random_gather : random_product)(random, sizes, type)))
        << "seed " << seed << ", " << target.context.num_threads() << " threads";
  }
}

TEST_P(Quantized, TinyAndEmpty) {
  check_format(target_, 400, [](Random& random) {
    Shape batch = random_batch(random, 2, 3);
    if (!batch.empty() && random.one_in(20)) batch.back() = 0;
    const auto size = [&] { return random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9}); };
    return Sizes{batch, size(), size(), random.pick(std::array{0, 1, 1, 1, 2, 3, 9})};
  });
}

TEST_P(Quantized, AFewTiles) {
  check_format(target_, 150, [](Random& random) {
    return Sizes{random_batch(random, 1, 2), extent(random, 1, random.one_in(2) ? 9 : 40),
                 extent(random, 1, 150), random.between(1, 12)};
  });
}

TEST_P(Quantized, ManyRows) {
  check_format(target_, 20, [](Random& random) {
    return Sizes{{}, extent(random, 100, 450), extent(random, 2, 70), random.between(1, 10)};
  });
}

TEST_P(Quantized, DeepWithASmallResult) {
  check_format(target_, 30, [](Random& random) {
    const auto size = [&] { return random.pick(std::array{1, 1, 2, 3, 7, 17}); };
    return Sizes{{}, size(), size(), random.between(120, 600)};
  });
}

TEST_P(Quantized, Experts) {
  check_format(
      target_, 80,
      [](Random& random) {
        return Sizes{{random.between(1, 5)},
                     extent(random, 0, 40),
                     extent(random, 1, 50),
                     random.between(1, 10)};
      },
      true);
}

// Visits a product of reals for each. The regimes take turns.
void for_each_kind_and_mode(const std::vector<Regime>& regimes,
                            const std::function<void(Product)>& visit) {
  Thinner cases;
  std::size_t turn = 0;
  const auto in_both_modes = [&](DType type, auto kind, const auto& make) {
    for (const QuantizeA mode : kGgufModes) {
      const Regime& regime = regimes[++turn % regimes.size()];
      if ((type == DType::fp8 && mode == QuantizeA::int8) || !cases.keeps_next()) continue;
      const Product product = make(kind, regime, Values::reals, mode);
      SCOPED_TRACE(describe(product));
      visit(product);
    }
  };
  for (const DType type : kGgufKinds) in_both_modes(type, type, make_gguf_product);
  for (const ScaledKind kind : kScaledKinds) in_both_modes(kind.type, kind, make_scaled_product);
}

TEST_P(Quantized, ThreadsWorkspaceAndFloatingPointModeDoNotChangeTheBits) {
  int turn = 0;
  const Regime many{"many", 1, 50, 70, 288};
  for_each_kind_and_mode({{"few", 1, 2, 300, 512}, many, many}, [&](const Product& plain) {
    Product product = with_epilogue(plain);
    product.packed = ++turn % 4 < 2;
    expect_same_bits_on_any_threads(target_, product);
    expect_stated_workspace_is_enough(target_, product);
    expect_same_bits_in_any_float_mode(target_, product);
  });
}

// That is more than the contract promises of weights in place.
TEST_P(Quantized, RowsDependNeitherOnMNorOnPacking) {
  for_each_kind_and_mode({{"rows", 1, 14, 19, 8480}}, [&](Product product) {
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

TEST_P(Quantized, SpecialAndExtremeValuesOfAStayInTheirRows) {
  for_each_kind_and_mode({{"rows", 1, 6, 17, 256}}, [&](Product product) {
    product.a.at(0, 40) = kNan;
    product.a.at(1, 255) = -kInf;
    for (int k = 0; k < 256; ++k) {
      product.a.at(2, k) = 0;
      product.a.at(3, k) *= 0x1p-100;
    }
    expect_in_place_and_packed(target_, product);

    // The sum of a group of A overflows, although the product does not.
    product.a = filled({1, 256}, 0x1p126);
    if (product.scaled) {
      ScaledArray& weights = *product.scaled;
      Side& factors = weights.type == DType::nvfp4 ? *weights.modifiers : weights.scales;
      std::ranges::fill(factors.values, 0x1p-24);
    } else {
      const GgufFormat& format = gguf_format(product.blocks->type);
      for (std::int64_t block = 0; block < 17 * 256 / format.block; ++block) {
        for (int which = 0; which < std::ssize(format.halves); ++which)
          product.blocks->set_half(block, which, 0x1p-24);
      }
    }
    expect_in_place_and_packed(target_, product);
  });
}

TILEMUL_TARGET_SUITE(QuantizedOnGpus, gpu_target_names());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(QuantizedOnGpus);

TEST_P(QuantizedOnGpus, AreRefusedByNameWhileAutoIsTaken) {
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
  const Call scaled(
      target_, make_scaled_product(kScaledKinds[0], {"tiny", 1, 2, 3, 256}, Values::integers, {}));
  EXPECT_TRUE(is_refused([&] { scaled.run(); }, {"int4", "CPU"}, TILEMUL_UNSUPPORTED_TYPE));

  Random random(1);
  product.blocks.reset();
  product.weights = random_weights(random, {3, 256}, kWholeScales);
  const Reference expected = reference(product);
  product.quantize_a = QuantizeA::automatic;
  EXPECT_TRUE(is_correct(target_, product, expected));
}

}  // namespace
}  // namespace tilemul::test
