// AMX's registers belong to the thread, which other libraries use too.
#include "api/support.hpp"
#include "cpu/isa/amx_instructions.hpp"
#include "cpu/isa/amx_tiles.hpp"
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/mapping.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/random_product.hpp"
#include "harness/regimes.hpp"

#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
namespace tilemul::test {
namespace {

class Amx : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::ranges::count(support::cpu_info().isas, "amx") == 0) GTEST_SKIP() << "there is no AMX";
  }

  static Target target() { return {"amx", support::context_with_isa("amx")}; }
};

void expect_configuration_kept(const Target& amx, const Product& product, const char* kernel) {
  const cpu::TileConfig released{.palette = 0};
  const cpu::TileConfig foreign{.row_bytes = {8, 12}, .rows = {3, 5}};
  Call call(amx, product);
  ASSERT_TRUE(call.explain().starts_with(kernel));
  ASSERT_TRUE(is_correct(amx, product));
  const Array expected = call.result();
  for (const int threads : {1, 4}) {
    // Every worker runs on this thread.
    HostExecutor executor(HostExecutor::Order::forward, threads);
    call.options.executor = executor.get();
    for (const cpu::TileConfig& before : {foreign, released}) {
      cpu::Tiles::configure(&before);
      EXPECT_TRUE(same_bits(call.result(), expected));
      cpu::TileConfig after;
      cpu::Tiles::save_config(&after);
      EXPECT_EQ(std::memcmp(&after, &before, sizeof after), 0) << threads << " threads";
    }
  }
}

TEST_F(Amx, WorksUnderAnyConfigurationAndLeavesItAsFound) {
  const Product product = make_product({"strips", 1, 100, 300, 600}, Values::integers, DType::bf16);
  expect_configuration_kept(target(), product, "amx outer bf16-pairs");
  for (const auto& [m, kernel] :
       {std::pair{3, "amx bf16-direct mxfp4"}, {100, "amx bf16-panel mxfp4"}}) {
    const Product mxfp4 = make_mxfp4_product({"strips", 1, m, 300, 608}, Values::integers,
                                             QuantizeA::none, DType::bf16);
    expect_configuration_kept(target(), mxfp4, kernel);
  }
}

TEST_F(Amx, TheCeilingProbeReleasesTheTiles) {
  Target amx = target();
  amx.context.set_num_threads(1);
  cpu::Tiles::release();
  EXPECT_GT(support::measure_bf16_flops(amx.context, 0), 0);
  cpu::TileConfig after;
  cpu::Tiles::save_config(&after);
  EXPECT_EQ(after.palette, 0);
}

// The end of K is padded to a whole step, and a low strip leaves rows of the tiles unused.
TEST_F(Amx, NothingBesideTheOperandsReachesTheSums) {
  const Target amx = target();
  Random random(1);
  for (const int m : {1, 16, 17, 33}) {
    for (const int k : {1, 2, 31, 34, 514, 545}) {
      Product product{.a = random.integers({m, k}, DType::bf16),
                      .b = random.integers({k, 40}, DType::bf16),
                      .packed = true};
      // These follow the last of K: in A the next row, and in B the next panel.
      if (m > 1) product.a.at(1, 0) = kInf;
      product.b.at(0, 16) = kNan;
      EXPECT_TRUE(is_correct(amx, product)) << m << " rows of " << k;
    }
  }
}

TEST_F(Amx, AFewRowsReadWeightsStoredNKInPlace) {
  const Target amx = target();
  for (const Regime& regime :
       {Regime{"two rows", 1, 2, 300, 258}, Regime{"ragged, two chunks", 1, 17, 135, 4130},
        Regime{"several tiles", 2, 70, 530, 576}}) {
    Product product = make_product(regime, Values::integers, DType::bf16);
    product.b = transposed(product.b);
    product.trans_b = true;
    EXPECT_NE(Call(amx, product).explain().find("the tall one"), std::string::npos) << regime.name;
    EXPECT_TRUE(is_correct(amx, product)) << regime.name;
    EXPECT_TRUE(is_correct(amx, with_epilogue(product))) << regime.name;
  }
}

// Few of the property tests' products are both in bf16 and large enough for tiles.
TEST_F(Amx, RandomProductsOfSeveralStripsChunksAndBlocks) {
  Target amx = target();
  for (std::uint64_t seed = first_seed(); seed < first_seed() + 120; ++seed) {
    Random random(seed);
    const auto size = [&](unsigned axis) {
      return extent(random, 9, seed % 3 == axis ? 1200 : 70);
    };
    const bool gather = seed % 4 == 0;
    const Sizes sizes{gather ? Shape{3} : random_batch(random, 1, 2), size(0), size(1), size(2)};
    Product product = (gather ? random_gather : random_product)(random, sizes, DType::f32);
    for (Array* operand : {&product.a, &product.b}) {
      operand->type = DType::bf16;
      for (double& value : operand->values) value = round_to(DType::bf16, value);
    }
    amx.context.set_num_threads(random.pick(std::array{1, 2, 5}));
    ASSERT_TRUE(is_correct(amx, product)) << "seed " << seed;
  }
}

TEST_F(Amx, ReadsRowsThatAreFarApartInEitherDirection) {
  constexpr std::int64_t kRows = 17;
  constexpr std::int64_t kDepth = 34;
  constexpr std::int64_t kFar = std::int64_t{1} << 28;
  const Mapping mapping(kRows * kFar * 2, PROT_NONE);
  auto* const first = mapping.data<std::uint16_t>();
  for (int row = 0; row < kRows; ++row) {
    mapping.protect(row * kFar * 2, kDepth * 2, PROT_READ | PROT_WRITE);
    std::fill_n(first + row * kFar, kDepth, 0x3F80 + 0x80 * row);  // 2^row
  }
  const Target amx = target();
  const Packed ones = pack(amx.context, Operand(amx, filled({kDepth, 1}, 1, DType::bf16)).view());
  const Operand y(amx, {kRows, 1}, DType::f32);
  for (const int start : {0, 16}) {
    const View a(first + start * kFar, DType::bf16, {kRows, kDepth},
                 {start == 0 ? kFar : -kFar, 1});
    matmul(amx.context, a, ones, y.view());
    const std::vector<double> sums = y.fetch().values;
    for (int row = 0; row < kRows; ++row) EXPECT_EQ(sums[row], kDepth << std::abs(row - start));
  }
}

}  // namespace
}  // namespace tilemul::test
#endif
