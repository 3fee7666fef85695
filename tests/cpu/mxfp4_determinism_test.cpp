// With MXFP4 too, a result's bits do not depend on who computes it, or in what floating-point mode.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/invariance.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/scoped_float_mode.hpp"
#include "harness/targets.hpp"

#include <algorithm>
#include <thread>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Mxfp4Determinism, cpu_quantized_target_names());

using Order = HostExecutor::Order;

// Each way to multiply. An unquantised bf16 A may have kernels of its own.
constexpr std::array<std::pair<QuantizeA, DType>, 4> kArithmetics = {
    {{QuantizeA::none, DType::f32},
     {QuantizeA::none, DType::bf16},
     {QuantizeA::int8, DType::f32},
     {QuantizeA::mxfp4, DType::f32}}};

TEST_P(Mxfp4Determinism, ThreadsAndExecutorsDoNotChangeTheBits) {
  for_each_mxfp4_route(Values::reals, [&](const Product& product) {
    expect_same_bits_on_any_threads(target_, with_epilogue(product));
  });
}

TEST_P(Mxfp4Determinism, AlignmentDoesNotChangeTheBits) {
  for_each_mxfp4_route(Values::reals, [&](Product product) {
    const auto result_at = [&](int shift) {
      product.a_layout = product.y_layout = product.weights_layout.data =
          product.weights_layout.scales = {.shift = shift, .guard = Guard::before};
      return run(target_, product);
    };
    EXPECT_TRUE(same_bits(result_at(21), result_at(0)));
  });
}

TEST_P(Mxfp4Determinism, FloatingPointModeDoesNotChangeTheBitsAndIsLeftAsFound) {
  target_.context.set_num_threads(3);
  for (const QuantizeA mode : kModes) {
    for (const Regime& regime : {Regime{"one row", 1, 1, 1104, 576}, Regime{"few", 1, 5, 250, 1056},
                                 Regime{"many", 1, 100, 70, 576}}) {
      Product product = make_mxfp4_product(regime, Values::reals, mode);
      // The first column's weights are subnormal, and so is the last of several rows of A.
      std::fill_n(product.weights.value().scales.begin(), regime.k / kBlock, 0);
      for (double& value : std::span(product.a.values).last(regime.m > 1 ? regime.k : kBlock)) {
        value = round_to(DType::f32, value * 0x1p-126);
      }
      product.alpha = 0.3F;
      for (const bool packed : {false, true}) {
        product.packed = packed;
        SCOPED_TRACE(describe(product));
        expect_same_bits_in_any_float_mode(target_, product);
      }
    }
  }
}

// Blocks of every size that f32 has, and enough of them for several threads.
Array blocks_of_every_size() {
  Array values = Random(1).reals({144, 2048});
  int block = 0;
  change_blocks(values, 1, [&](Block elements) {
    const double size = weight_value(1, block++ % 255) / 4;
    for (double& value : elements) value *= size;
  });
  return converted(values, DType::f32);
}

TEST_P(Mxfp4Determinism, ConversionsIgnoreThreadsExecutorsAndTheFloatingPointMode) {
  const Array values = blocks_of_every_size();
  const Operand floats(target_, values);
  HostExecutor reversed(Order::reversed, 64);
  HostExecutor threaded(Order::threaded, 3);
  target_.context.set_num_threads(5);
  for (const mxfp4::Rule rule : kRules) {
    const Mxfp4Array expected = quantized(values, rule);
    const mxfp4::Layout kind = kMxfp4Layouts[static_cast<int>(rule)];
    for (const auto& [rounding, type, executor] :
         {std::tuple{FE_UPWARD, DType::f16, threaded.get()},
          {FE_DOWNWARD, DType::bf16, reversed.get()},
          {FE_TOWARDZERO, DType::f32, nullptr}}) {
      const auto first = Mxfp4Operand::awaiting(target_, expected, {kind});
      const auto second = Mxfp4Operand::awaiting(target_, expected, {mxfp4::Layout::nvidia});
      const Operand result(target_, values.shape, type);
      {
        const ScopedFloatMode mode(rounding, true);
        const unsigned before = ScopedFloatMode::current();
        const mxfp4::Options options{.rule = rule, .executor = executor};
        mxfp4::quantize(target_.context, floats.view(), first.view(), options);
        mxfp4::convert(target_.context, first.view(), second.view(), options);
        mxfp4::dequantize(target_.context, second.view(), result.view(), options);
        EXPECT_EQ(ScopedFloatMode::current(), before);
      }
      SCOPED_TRACE(std::string(name_of(rule)) + ", rounding " + std::to_string(rounding));
      EXPECT_TRUE(first.is_as_awaited());
      EXPECT_TRUE(second.is_as_awaited());
      EXPECT_TRUE(same_bits(result.fetch(), converted(exact_values(expected), type)));
    }
  }
  EXPECT_GT(threaded.tasks_run(), 0);
}

// Runs of rows, each computed alone, equal the same rows of the whole product.
void expect_independent_rows(Target& target, Product product, const std::vector<int>& counts) {
  product.packed = true;
  SCOPED_TRACE(describe(product));
  target.context.set_num_threads(2);
  const Call batch(target, product);
  const Array all_rows = batch.result();
  Random random(1);
  for (const int m : counts) {
    const std::int64_t first = random.between(0, all_rows.shape[0] - m);
    const Operand a(target, sliced(product.a, 0, first, first + m));
    const Operand y(target, {m, all_rows.shape[1]}, DType::f32);
    target.context.set_num_threads(1 + m % 3);
    matmul(target.context, a.view(), batch.b(), y.view(), batch.options);
    ASSERT_TRUE(same_bits(y.fetch(), sliced(all_rows, 0, first, first + m)))
        << m << " rows from " << first;
  }
}

TEST_P(Mxfp4Determinism, PackedRowsDoNotDependOnM) {
  const std::vector<int> few = {1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33};
  std::vector<int> many = {47, 48, 49, 63, 64, 65, 96, 127, 128, 129, 200, 256, 257, 400};
  for (int m = 1; m <= 40; ++m) many.push_back(m);
  for (const auto& [mode, type] : kArithmetics) {
    for (const Regime& regime :
         {Regime{"tall", 1, 530, 37, 288}, Regime{"wide", 1, 40, 1100, 96},
          Regime{"long", 1, 40, 83, 2880}, Regime{"deep", 1, 35, 19, 17024},
          Regime{"column", 1, 40, 1, 2080}, Regime{"shallow", 1, 40, 83, 32}}) {
      expect_independent_rows(target_,
                              with_epilogue(make_mxfp4_product(regime, Values::reals, mode, type)),
                              regime.m > 400 ? many : few);
    }
  }
}

// An extreme row may need a more careful route, which must not change its neighbours' bits.
TEST_P(Mxfp4Determinism, PackedRowsDoNotDependOnExtremeNeighbours) {
  for (const auto& [mode, type] : kArithmetics) {
    for (const int odd_scale : {120, 0, 230}) {
      Product product = make_mxfp4_product({"rows", 1, 40, 35, 576}, Values::reals, mode);
      product.weights.value().scale(17, 3) = odd_scale;
      for (int k = 0; k < 576; ++k) {
        product.a.at(3, k) *= 0x1p-135;
        product.a.at(12, k) *= 0x1p122;
        product.a.at(21, k) = 0;
      }
      product.a.at(30, 100) = kNan;
      product.a = converted(product.a, type);
      std::vector<int> counts(70, 1);
      for (int i = 0; i < 20; ++i) counts.push_back(2 + i % 7);
      expect_independent_rows(target_, product, counts);
    }
  }
}

TEST_P(Mxfp4Determinism, ConcurrentCallersShareAContextAndPackedWeights) {
  target_.context.set_num_threads(3);
  Product product = make_mxfp4_product({"shared", 1, 13, 496, 320}, Values::reals, QuantizeA::none);
  product.packed = true;
  const Call shared(target_, product);
  std::vector<std::jthread> callers;
  callers.reserve(kModes.size());
  for (const QuantizeA mode : kModes) {
    product.quantize_a = mode;
    callers.emplace_back([&, mode, expected = run(target_, product)] {
      for (int repeat = 0; repeat < 10; ++repeat) {
        const Operand y(target_, expected.shape, DType::f32);
        matmul(target_.context, shared.a(), shared.b(), y.view(), {.quantize_a = mode});
        EXPECT_TRUE(same_bits(y.fetch(), expected)) << name_of(mode);
      }
    });
  }
}

}  // namespace
}  // namespace tilemul::test
