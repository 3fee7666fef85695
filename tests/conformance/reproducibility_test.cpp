// The same call gives the same bits.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <thread>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Reproducibility);

TEST_P(Reproducibility, AlignmentDoesNotChangeTheBits) {
  for (const DType type : {DType::f32, DType::f16}) {
    for_each_route(Values::reals, type, [&](Product product) {
      product.y_type = DType::f32;
      const auto result_at = [&](int shift) {
        product.a_layout = product.b_layout =
            product.y_layout = {.shift = shift, .guard = Guard::before};
        return run(target_, product);
      };
      const Array aligned = result_at(0);
      EXPECT_TRUE(same_bits(result_at(1), aligned));
      EXPECT_TRUE(same_bits(result_at(20), aligned));
    });
  }
}

TEST_P(Reproducibility, RepeatsGiveOneResultWhileTheDeviceIsBusy) {
  Product product = make_product({"rows", 1, 4, 512, 8192}, Values::reals, DType::f16);
  product.y_type = DType::f32;
  const Call call(target_, product);
  const Call other(target_, make_product({"other", 1, 64, 128, 128}, Values::reals));
  const Array first = call.result();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) other.run();
  });
  const int repeats = is_thinned() ? 8 : 200;
  for (int repeat = 0; repeat < repeats; ++repeat) ASSERT_TRUE(same_bits(call.result(), first));
}

}  // namespace
}  // namespace tilemul::test
