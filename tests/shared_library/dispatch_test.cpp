// One binary runs on every CPU of its architecture. CTest also runs these on emulated CPUs, where
// an instruction that leaked out of its instruction set's file is fatal.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/scoped_variable.hpp"

namespace tilemul::test {
namespace {

TEST(Dispatch, KnownProducts) {
  const std::vector<double> values{1, 2, 3, 4, 5, 6};
  EXPECT_TRUE(
      gives(Target(), {.a = {{2, 3}, values}, .b = {{3, 2}, values}}, {{2, 2}, {22, 28, 49, 64}}));
  EXPECT_TRUE(gives_all(Target(), {.a = filled({256, 256}, 1), .b = filled({256, 256}, 1)}, 256));
}

TEST(Dispatch, RandomProducts) {
  const Target target;
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const auto size = [&] { return random.pick(std::array{1, 3, 17, 40}); };
    const Sizes sizes =
        seed % 20 == 0 ? Sizes{{}, 2, 3, 17000} : Sizes{{2}, size(), size(), size()};
    ASSERT_TRUE(is_correct(target, random_product(random, sizes))) << "seed " << seed;
  }
}

TEST(Dispatch, RandomProductsWithMxfp4Weights) {
  const Target target;
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Sizes sizes{
        {}, random.pick(std::array{1, 3, 7, 40}), random.pick(std::array{3, 48}), 128};
    ASSERT_TRUE(is_correct(target, random_product(random, sizes, DType::mxfp4))) << "seed " << seed;
  }
}

TEST(EmulatedCpu, GetsItsInstructionSetAndIsRefusedALaterOne) {
  const char* expected = std::getenv("EXPECTED_ISA");
  const char* absent = std::getenv("ABSENT_ISA");
  if (expected == nullptr || absent == nullptr) GTEST_SKIP() << "CTest runs this under QEMU";
  const std::string plan = Call(Target(), {.a = identity(8), .b = identity(8)}).explain();
  EXPECT_EQ(plan.substr(0, plan.find(' ')), expected) << plan;
  if (*absent == '\0') return;
  const ScopedVariable variable("TILEMUL_ISA", absent);
  EXPECT_TRUE(is_refused([] { return Context(); }, {absent}, TILEMUL_DEVICE_ERROR));
}

}  // namespace
}  // namespace tilemul::test
