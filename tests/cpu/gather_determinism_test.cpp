// The bits of gather_matmul depend neither on who computes them nor, when packed, on the groups.
#include "harness/call.hpp"
#include "harness/gather_regimes.hpp"
#include "harness/invariance.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_CPU_TARGETS(GatherDeterminism);

TEST_P(GatherDeterminism, ThreadsAndExecutorsDoNotChangeTheBits) {
  for_each_gather_route(Values::reals, [&](const Product& product) {
    expect_same_bits_on_any_threads(target_, with_epilogue(product));
  });
}

TEST_P(GatherDeterminism, FloatingPointModeDoesNotChangeTheBitsAndIsLeftAsFound) {
  target_.context.set_num_threads(3);
  for (const WeightKind& kind : kWeightKinds) {
    const Product product = make_gather({"groups", {1, 40, 0, 5}, 131, 320}, Values::reals, kind);
    SCOPED_TRACE(describe(product));
    expect_same_bits_in_any_float_mode(target_, with_epilogue(product));
  }
}

void expect_rows_equal_matmul(const Target& target, const Product& product) {
  const Call gather(target, product);
  const Array all_rows = gather.result();
  const auto [m, n] = std::pair{all_rows.shape[0], all_rows.shape[1]};
  for (std::int64_t row = 0; row < m; row += 1 + m / 30) {
    const std::int64_t expert = product.index.value().entries[row];
    const Operand a(target, sliced(product.a, 0, row, row + 1));
    const Operand bias(target, sliced(product.bias.value(), 0, expert, expert + 1));
    const Operand y(target, {1, n}, DType::f32);
    MatmulOptions options = gather.options;
    options.bias = bias.view();
    matmul(target.context, a.view(), gather.packed()[expert], y.view(), options);
    ASSERT_TRUE(same_bits(sliced(all_rows, 0, row, row + 1), y.fetch()))
        << "row " << row << " of " << describe(product);
  }
}

TEST_P(GatherDeterminism, APackedRowEqualsThatRowThroughMatmul) {
  target_.context.set_num_threads(3);
  std::vector<GatherRegime> regimes = gather_regimes();
  regimes.push_back({"deep", {1, 8}, 17, 17024});
  regimes.push_back({"one column", {1, 20, 3}, 1, 2080});
  for (const GatherRegime& regime : regimes) {
    for (const WeightKind& kind : kWeightKinds) {
      Product product = make_gather(regime, Values::reals, kind);
      product.alpha = 0.3F;
      product.beta = 0.7F;
      product.activation = Activation::silu;
      product.packed = true;
      expect_rows_equal_matmul(target_, product);
    }
  }
}

}  // namespace
}  // namespace tilemul::test
