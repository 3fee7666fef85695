// On the CPU a result's bits do not depend on who computes it, or in what floating-point mode.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/regimes.hpp"
#include "harness/scoped_float_mode.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_CPU_TARGETS(Determinism);

using Order = HostExecutor::Order;

TEST_P(Determinism, ThreadCountDoesNotChangeTheBits) {
  for (const DType type : {DType::f32, DType::bf16}) {
    for_each_route(Values::reals, type, [&](const Product& product) {
      target_.context.set_num_threads(1);
      const Product full = with_epilogue(product);
      const Array alone = run(target_, full);
      for (const int threads : {2, 3, 16}) {
        target_.context.set_num_threads(threads);
        EXPECT_TRUE(same_bits(run(target_, full), alone)) << threads << " threads";
      }
    });
  }
}

TEST_P(Determinism, ExecutorDoesNotChangeTheBits) {
  for_each_route(Values::reals, DType::f16, [&](const Product& product) {
    const Product full = with_epilogue(product);
    const Array expected = run(target_, full);
    for (const auto& [order, threads] : {std::pair{Order::forward, 1},
                                         {Order::forward, 4},
                                         {Order::reversed, 64},
                                         {Order::threaded, 3}}) {
      HostExecutor executor(order, threads);
      Call call(target_, full);
      call.options.executor = executor.get();
      EXPECT_TRUE(same_bits(call.result(), expected)) << threads << " threads";
    }
  });
}

TEST_P(Determinism, FloatingPointModeDoesNotChangeTheBitsAndIsLeftAsFound) {
  target_.context.set_num_threads(3);
  {
    // The context's own threads start in the wrong mode.
    const Call first(target_, make_product({"large", 1, 256, 256, 256}, Values::reals));
    const ScopedFloatMode mode(FE_UPWARD, true);
    first.run();
  }
  for_each_route(Values::reals, DType::f32, [&](Product product) {
    // Some terms are subnormal, and so is the last row of A. Only some, as they can be very slow.
    const std::int64_t k = product.a.shape.back();
    for (double& value : std::span(product.a.values).last(std::min<std::int64_t>(k, 3000))) {
      value = round_to(DType::f32, value * 0x1p-130);
    }
    product.alpha = 0.3F;
    Call call(target_, product);
    HostExecutor serial(Order::forward, 1);
    HostExecutor threaded(Order::threaded, 2);
    call.options.executor = serial.get();
    const Array expected = call.result();
    for (const auto& [rounding, flush] : {std::pair{FE_UPWARD, false},
                                          {FE_DOWNWARD, false},
                                          {FE_TOWARDZERO, true},
                                          {FE_TONEAREST, true}}) {
      for (const Executor* executor : {threaded.get(), static_cast<const Executor*>(nullptr)}) {
        call.options.executor = executor;
        {
          const ScopedFloatMode mode(rounding, flush);
          const unsigned before = ScopedFloatMode::current();
          call.run();
          EXPECT_EQ(ScopedFloatMode::current(), before);
        }
        EXPECT_TRUE(same_bits(call.y().fetch(), expected)) << rounding << ", flush " << flush;
      }
    }
  });
}

// With denormals-are-zero, a comparison made outside the library's own mode takes these for 0.
TEST_P(Determinism, SubnormalFactorsSurviveAFlushingCaller) {
  const Call call(target_, {.a = filled({2, 1}, 0x1p60),
                            .b = filled({1, 2}, 0x1p60),
                            .alpha = 0x1p-140F,
                            .bias = filled({2}, 0x1p120),
                            .beta = 0x1p-140F});
  {
    const ScopedFloatMode mode(FE_TONEAREST, true);
    call.run();
  }
  EXPECT_TRUE(same_bits(call.y().fetch(), filled({2, 2}, 0x1p-19)));
}

// One token alone equals that token in a batch.
TEST_P(Determinism, PackedRowsDoNotDependOnTheOtherRows) {
  for (const DType type : kTypes) {
    for (const Regime& regime : {Regime{"tall", 1, 530, 37, 300}, Regime{"wide", 1, 70, 1100, 70},
                                 Regime{"long", 1, 70, 83, 2500}, Regime{"deep", 1, 40, 19, 17000},
                                 Regime{"column", 1, 70, 1, 2500}, Regime{"shallow", 1, 70, 83, 3},
                                 Regime{"narrow", 1, 110, 5, 9001}}) {
      SCOPED_TRACE(std::string(regime.name) + " " + name_of(type));
      Product product = with_epilogue(make_product(regime, Values::reals, type));
      product.packed = true;
      target_.context.set_num_threads(2);
      const Call batch(target_, product);
      const Array all_rows = batch.result();
      Random random(1);
      for (const int m : {1, 1, 2, 3, 4, 5, 6, 7, 12, 16, 32, 33}) {
        const std::int64_t first = random.between(0, regime.m - m);
        const Operand a(target_, sliced(product.a, 0, first, first + m));
        const Operand y(target_, {m, regime.n}, DType::f32);
        target_.context.set_num_threads(1 + m % 3);
        matmul(target_.context, a.view(), batch.b(), y.view(), batch.options);
        EXPECT_TRUE(same_bits(y.fetch(), sliced(all_rows, 0, first, first + m))) << m << " rows";
      }
    }
  }
}

// Narrow weights swap places with a tall A, but only if its rows are contiguous.
TEST_P(Determinism, PackedRowsDoNotDependOnTheStridesOfA) {
  for (const DType a_type : kTypes) {
    for (const DType b_type : kTypes) {
      for (const auto& [n, k] : {std::array{1, 9}, {1, 4099}, {3, 97}, {12, 1100}, {21, 97}}) {
        constexpr int kRows = 81;
        Random random(n);
        Product product = with_epilogue({.a = random.reals({kRows, k}, a_type),
                                         .b = random.reals({k, n}, b_type),
                                         .packed = true});
        const Array expected = run(target_, product);
        product.a_layout.strides = {1, kRows};
        EXPECT_TRUE(same_bits(run(target_, product), expected)) << describe(product);
      }
    }
  }
}

}  // namespace
}  // namespace tilemul::test
