// flush_subnormals: every thread of the call flushes, and nothing else changes.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/gather_regimes.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/scoped_float_mode.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_CPU_TARGETS(FlushSubnormals);
TILEMUL_TARGET_SUITE(Mxfp4FlushSubnormals, cpu_quantized_target_names());

Array flushed(const Target& target, const Product& product, const Executor* executor = nullptr) {
  Call call(target, product);
  call.options.flush_subnormals = true;
  call.options.executor = executor;
  const unsigned mode = ScopedFloatMode::current();
  call.run();
  EXPECT_EQ(ScopedFloatMode::current(), mode);
  return call.y().fetch();
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST_P(FlushSubnormals, HoldsOnEveryThreadAndOnlyWhenAsked) {
  const Product plain{.a = filled({96, 128}, 0x1p-130), .b = filled({128, 96}, 0x1p20)};
  Product gather = make_gather({"two", {48, 48}, 96, 128}, Values::integers, {DType::f32});
  gather.a = plain.a;
  gather.b = filled(gather.b.shape, 0x1p20);
  gather.bias.reset();
  gather.alpha = 1;
  gather.activation = Activation::none;
  HostExecutor threaded(HostExecutor::Order::threaded, 3);
  for (const Product& product : {plain, gather}) {
    for (const int threads : {1, 3}) {
      target_.context.set_num_threads(threads);
      EXPECT_TRUE(same_bits(flushed(target_, product), filled({96, 96}, 0)));
    }
    EXPECT_TRUE(same_bits(flushed(target_, product, threaded.get()), filled({96, 96}, 0)));
    EXPECT_TRUE(gives_all(target_, product, 0x1p-103));
  }
}
#endif

// They are ordinary numbers in f32, and real weights have many.
TEST_P(FlushSubnormals, KeepsThoseOfF16) {
  const Product product{.a = filled({9, 32}, 1, DType::f16),
                        .b = filled({32, 20}, 0x1p-24, DType::f16)};
  EXPECT_TRUE(same_bits(flushed(target_, product), filled({9, 20}, 0x1p-19, DType::f16)));
}

// The smallest scale, 2^-127, is itself a subnormal.
TEST_P(Mxfp4FlushSubnormals, KeepsWeightsOfEveryScale) {
  for (const QuantizeA mode : kModes) {
    for (const std::int64_t m : {1, 20}) {
      const Product product =
          mxfp4_product(filled({m, 64}, 0x1p40), filled_weights({16, 64}, kCodeOfOne, 0), mode);
      EXPECT_TRUE(same_bits(flushed(target_, product), run(target_, product))) << describe(product);
    }
  }
}

}  // namespace
}  // namespace tilemul::test
