// A large A is prepared a band at a time. These machines have the smallest bands, of 32 rows.
#include "api/context.hpp"
#include "cpu/backend.hpp"
#include "cpu/instruction_sets.hpp"
#include "harness/call.hpp"
#include "harness/gather_regimes.hpp"
#include "harness/invariance.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Mxfp4Bands, cpu_quantized_target_names());

Target with_smallest_bands(const std::string& isa) {
  cpu::Machine machine(cpu::instruction_set_named(isa, "the test"), cpu::Caches{});
  machine.band_bytes_per_thread = 0;
  return {isa, Context(new tilemul_context(std::make_unique<cpu::Backend>(machine)))};
}

void expect_as_in_one_band(const Target& whole, Target& banded, const Product& product) {
  ASSERT_TRUE(is_correct(banded, product));
  EXPECT_TRUE(same_bits(run(banded, product), run(whole, product))) << describe(product);
  // That runs one call twice, which would accumulate twice.
  if (!product.in_place) expect_stated_workspace_is_enough(banded, product);
}

TEST_P(Mxfp4Bands, RandomProductsGiveTheSameBitsOnAnyThreads) {
  Target banded = with_smallest_bands(GetParam());
  for (const std::uint64_t seed : seeds(60)) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const bool gather = seed % 3 == 0;
    const Sizes sizes{gather ? Shape{random.between(1, 6)} : random_batch(random, 2, 4),
                      extent(random, 1, gather ? 150 : 80), extent(random, 1, 40),
                      random.between(1, 10) * kBlock};
    banded.context.set_num_threads(random.pick(std::array{1, 2, 5}));
    expect_as_in_one_band(target_, banded,
                          (gather ? random_gather : random_product)(random, sizes, DType::mxfp4));
  }
}

// By itself, so short a band would go to kernels that add in another order.
TEST_P(Mxfp4Bands, ALastBandOfOneRowKeepsItsKernels) {
  Target banded = with_smallest_bands(GetParam());
  for (const std::int64_t rows : {31, 33, 61, 65}) {
    expect_as_in_one_band(target_, banded,
                          make_gather({"bands", {1, rows, 0, 2}, 16, 512}, Values::reals,
                                      {DType::mxfp4, QuantizeA::int8}));
  }
}

TEST_P(Mxfp4Bands, ScratchDoesNotGrowWithA) {
  const Target banded = with_smallest_bands(GetParam());
  const auto size = [&](std::int64_t matrices, std::int64_t m) {
    void* const none = nullptr;
    return workspace_size(
        banded.context, View(none, DType::f32, {matrices, m, 1024}),
        mxfp4::view<void>(mxfp4::Layout::standard, nullptr, nullptr, {matrices, 16, 1024}),
        View(none, DType::f32, {matrices, m, 16}), {.trans_b = true});
  };
  EXPECT_LE(size(1, 1 << 20), size(1, 32) * 5 / 4);
  EXPECT_LE(size(1 << 20, 1), size(1, 32) * 5 / 4);
}

}  // namespace
}  // namespace tilemul::test
