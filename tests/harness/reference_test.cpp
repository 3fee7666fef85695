// The harness must notice each kind of fault that the other tests rely on it for.
#include "harness/call.hpp"

#include <cmath>

namespace tilemul::test {
namespace {

TEST(Harness, IntegerSumsMustBeExact) {
  const Reference expected = reference({.a = filled({2, 5000}, 3), .b = filled({5000, 2}, 2)});
  Array y = filled({2, 2}, 30000);
  EXPECT_EQ(mismatches(y, expected), "");
  for (const double wrong : {double{std::nextafter(30000.0F, 0.0F)}, kNan, kInf}) {
    y.at(1, 1) = wrong;
    EXPECT_NE(mismatches(y, expected), "") << wrong;
  }
}

TEST(Harness, ToleranceDoesNotCoverRoundedInputs) {
  Random random(1);
  Product product{.a = random.reals({8, 2000}), .b = random.reals({2000, 8})};
  const Reference expected = reference(product);
  EXPECT_EQ(mismatches(converted({{8, 8}, expected.values}, DType::f32), expected), "");
  product.a = converted(product.a, DType::f16);
  EXPECT_NE(mismatches({{8, 8}, reference(product).values}, expected), "");
}

TEST(Harness, NoticesUnwrittenElementsAndWrittenGaps) {
  Image image({2, 2}, DType::f16, padded({2, 2}, 1));
  EXPECT_THROW(image.read(image.bytes()), std::runtime_error);
  image.write(filled({2, 2}, 1));
  std::vector<std::byte> later = image.bytes();
  EXPECT_EQ(image.read(later).values, std::vector(4, 1.0));
  later[4] = std::byte{0};
  EXPECT_THROW(image.read(later), std::runtime_error);
}

TEST(HarnessDeathTest, GuardPagesFault) {
  const std::vector<std::byte> contents(100);
  const auto touch = [&](Guard guard, Access access, int offset) {
    const auto memory = guarded_host_memory(contents, guard, access);
    *static_cast<volatile std::byte*>(memory->data() + offset) = std::byte{1};
  };
  EXPECT_DEATH(touch(Guard::after, Access::write, 100), "");
  EXPECT_DEATH(touch(Guard::before, Access::write, -1), "");
  EXPECT_DEATH(touch(Guard::after, Access::read, 0), "");
}

}  // namespace
}  // namespace tilemul::test
